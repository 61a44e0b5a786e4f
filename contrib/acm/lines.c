#include "contrib/acm/lines.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "opal/mca/common/kit/log.h"

#define MAX_COMPLAINTS 100

enum outcome {
    LINE_READ,
    LINE_TOO_LONG,
    LINE_NOT_TEXT,
    LINE_NONE
};

void lines_begin(struct lines *lines, FILE *file, const char *name)
{
    *lines = (struct lines){.file = file, .name = name};
}

/* Turns CR and CRLF into LF. */
static int next_byte(FILE *file)
{
    int byte = getc_unlocked(file);
    if (byte != '\r') {
        return byte;
    }
    byte = getc_unlocked(file);
    if (byte != '\n' && byte != EOF) {
        ungetc(byte, file);
    }
    return '\n';
}

static bool ends_with(const char *text, size_t length, const char *end, size_t end_length)
{
    return length >= end_length && memcmp(text + length - end_length, end, end_length) == 0;
}

/* Adds a byte and returns the new length. Byte-order marks (one for each file that was joined into
 * this one) vanish, and no-break spaces become plain ones. */
static size_t append(char *text, size_t length, int byte)
{
    text[length++] = (char) (byte == '\t' || byte == '\f' || byte == '\v' ? ' ' : byte);
    if (ends_with(text, length, "\xef\xbb\xbf", 3)) {
        return length - 3;
    }
    if (ends_with(text, length, "\xc2\xa0", 2)) {
        text[--length - 1] = ' ';
    }
    return length == 1 && text[0] == ' ' ? 0 : length;
}

static enum outcome read_line(struct lines *lines)
{
    enum outcome outcome = LINE_READ;
    bool in_comment = false;
    size_t length = 0;
    int byte = next_byte(lines->file);
    if (byte == EOF) {
        return LINE_NONE;
    }
    lines->number++;
    for (; byte != EOF && byte != '\n'; byte = next_byte(lines->file)) {
        in_comment |= byte == '#' && (length == 0 || lines->text[length - 1] == ' ');
        if (in_comment || outcome != LINE_READ) {
            continue;
        }
        if (byte < ' ' && !isspace(byte)) {
            outcome = LINE_NOT_TEXT;
        } else if (length == LINES_MAX_LENGTH) {
            outcome = LINE_TOO_LONG;
        } else {
            length = append(lines->text, length, byte);
        }
    }
    while (length && lines->text[length - 1] == ' ') {
        length--;
    }
    lines->text[length] = '\0';
    return outcome;
}

static bool starts_as_utf16(const struct lines *lines)
{
    return lines->number == 1 &&
           (strncmp(lines->text, "\xff\xfe", 2) == 0 || strncmp(lines->text, "\xfe\xff", 2) == 0);
}

char *lines_next(struct lines *lines)
{
    enum outcome outcome;
    while ((outcome = read_line(lines)) != LINE_NONE) {
        if (starts_as_utf16(lines)) {
            lines_complain(lines, "the file is UTF-16; save it as UTF-8");
            break;
        }
        if (outcome == LINE_TOO_LONG) {
            lines_complain(lines, "the line is longer than %d bytes", LINES_MAX_LENGTH);
        } else if (outcome == LINE_NOT_TEXT) {
            lines_complain(lines, "the line has a control character");
        } else if (lines->text[0]) {
            return lines->text;
        }
    }
    return NULL;
}

void lines_complain(struct lines *lines, const char *format, ...)
{
    if (++lines->complaints > MAX_COMPLAINTS) {
        return;
    }
    char reason[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof(reason), format, arguments);
    va_end(arguments);
    kit_log(KIT_LOG_WARNING, "%s:%lu: %s", lines->name, lines->number, reason);
}

void lines_end(struct lines *lines)
{
    if (ferror(lines->file)) {
        kit_log(KIT_LOG_ERROR, "%s: cannot read past line %lu: %s", lines->name, lines->number,
                strerror(errno));
    }
    if (lines->complaints > MAX_COMPLAINTS) {
        kit_log(KIT_LOG_WARNING, "%s: %lu more bad lines", lines->name,
                lines->complaints - MAX_COMPLAINTS);
    }
}

char *lines_word(char **cursor, const char *separators)
{
    return strtok_r(*cursor, separators, cursor);
}

bool lines_number(const char *word, uint64_t *number)
{
    if (!word || !isdigit((unsigned char) word[0])) {
        return false;
    }
    char *end;
    errno = 0;
    *number = strtoull(word, &end, word[1] == 'x' || word[1] == 'X' ? 16 : 10);
    return errno == 0 && *end == '\0';
}
