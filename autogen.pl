#!/usr/bin/env perl
# Prepares a checkout for ./configure. As in Open MPI, each part of the tree brings its own
# configure.m4 and Makefile.include, which this script finds.
use strict;
use warnings;
use File::Basename qw(dirname);
use File::Find qw(find);

if (@ARGV) {
    print "Usage: ./autogen.pl\nGenerates ./configure. Needs autoconf, automake, libtool and pkg-config.\n";
    exit($ARGV[0] =~ /^(-h|--help)$/ ? 0 : 2);
}
chdir dirname(__FILE__) or die "autogen.pl: cannot enter the source folder: $!\n";

my %package_of = (autoconf => 'autoconf', automake => 'automake', libtoolize => 'libtool',
                  'pkg-config' => 'pkg-config');
my @missing = grep { my $tool = $_; !grep { -x "$_/$tool" } split /:/, $ENV{PATH} } sort keys %package_of;
die "autogen.pl: install these packages first: @package_of{@missing}\n" if @missing;

sub files_named {
    my ($name) = @_;
    my @found;
    find(sub { push @found, $File::Find::name if $_ eq $name }, grep { -d } qw(opal orte ompi contrib test docs));
    return sort @found;
}

sub write_list {
    my ($path, @lines) = @_;
    open my $out, '>', $path or die "autogen.pl: cannot write $path: $!\n";
    print $out "# Written by autogen.pl.\n", map { "$_\n" } @lines;
    close $out or die "autogen.pl: cannot write $path: $!\n";
}

mkdir 'config/build-aux';
write_list('config/parts.m4i', map { "m4_include([$_])" } files_named('configure.m4'));
write_list('config/parts.am', map { "include $_" } files_named('Makefile.include'));
system('autoreconf', '--install', '--force') == 0 or die "autogen.pl: autoreconf failed\n";
print "Now run ./configure --prefix=DIR && make && make install\n";
