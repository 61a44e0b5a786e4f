#include "opal/mca/common/kit/tokens.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

static bool is_blank(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static struct kit_token trimmed(const char *start, const char *end)
{
    while (start < end && is_blank(*start)) {
        start++;
    }
    while (start < end && is_blank(end[-1])) {
        end--;
    }
    return (struct kit_token){start, end - start > INT_MAX ? INT_MAX : (int) (end - start)};
}

bool kit_token_next(const char **cursor, struct kit_token *token)
{
    while (*cursor && **cursor) {
        const char *end = strchrnul(*cursor, ',');
        *token = trimmed(*cursor, end);
        *cursor = *end ? end + 1 : end;
        if (token->length > 0) {
            return true;
        }
    }
    return false;
}

bool kit_tokens_empty(const char *list)
{
    struct kit_token token;
    return !kit_token_next(&list, &token);
}

bool kit_token_split(struct kit_token *token, char separator, struct kit_token *rest)
{
    const char *cut = memchr(token->text, separator, token->length);
    if (!cut) {
        return false;
    }
    *rest = trimmed(cut + 1, token->text + token->length);
    *token = trimmed(token->text, cut);
    return true;
}

bool kit_token_is(struct kit_token token, const char *word)
{
    return strlen(word) == (size_t) token.length &&
           strncasecmp(token.text, word, token.length) == 0;
}

int kit_token_to_number(struct kit_token token, uint64_t max, uint64_t *number)
{
    uint64_t value = 0;
    bool too_large = false;
    for (int i = 0; i < token.length; i++) {
        if (token.text[i] < '0' || token.text[i] > '9') {
            return -EINVAL;
        }
        too_large |= __builtin_mul_overflow(value, 10, &value);
        too_large |= __builtin_add_overflow(value, token.text[i] - '0', &value);
    }
    if (token.length == 0) {
        return -EINVAL;
    }
    if (too_large || value > max) {
        return -ERANGE;
    }
    *number = value;
    return 0;
}

bool kit_token_copy(struct kit_token token, char *buffer, size_t size)
{
    bool fits = (size_t) token.length < size;
    size_t length = fits ? (size_t) token.length : size - 1;
    memcpy(buffer, token.text, length);
    buffer[length] = '\0';
    return fits;
}
