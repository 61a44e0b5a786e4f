/* Reading a text file as administrators type it: any line ending, a byte-order mark, tabs, blank
 * lines, and comments from a '#' that starts a word. */
#ifndef ACM_LINES_H
#define ACM_LINES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#define LINES_MAX_LENGTH 4200

struct lines {
    FILE *file;
    const char *name;
    unsigned long number;
    unsigned long complaints;
    char text[LINES_MAX_LENGTH + 1];
};

void lines_begin(struct lines *lines, FILE *file, const char *name);

/* The next line that says something, trimmed, with all white space made ' '. NULL at the end. */
char *lines_next(struct lines *lines);

/* Logs "FILE:LINE: ...". Past the first hundred, complaints are only counted. */
void lines_complain(struct lines *lines, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Reports a read error, and the number of complaints left out. */
void lines_end(struct lines *lines);

/* Cuts the next word off `*cursor`. NULL if there is none. */
char *lines_word(char **cursor, const char *separators);

/* A whole word as a decimal number, or a hexadecimal one after "0x". */
bool lines_number(const char *word, uint64_t *number);

#endif
