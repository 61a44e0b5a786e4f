/* Runs seeds, and says what they covered. */
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "opal/mca/common/kit/tokens.h"
#include "test/osc/sim.h"
#include "test/sim/job.h"

static const char usage[] =
    "Usage: simulate [--first SEED] [--seeds COUNT] [--seconds LIMIT] [--verbose]\n"
    "                [--receives | --windows]\n"
    "Runs COUNT seeds (default 1) from SEED on (default 1), and stops early after LIMIT seconds.\n"
    "It stops at the first seed that fails. --verbose shows all that happens in a seed.\n"
    "With --receives the ranks post receives and then may compute, as under pml/verbena.\n"
    "With --windows the ranks make one-sided calls, by the protocol of osc/verbena.\n";

static uint64_t number_from(const char *text)
{
    uint64_t number;
    if (kit_token_to_number((struct kit_token){text, (int) strlen(text)}, INT64_MAX, &number) !=
        0) {
        fprintf(stderr, "simulate: \"%s\" is not a number\n", text);
        exit(2);
    }
    return number;
}

static void add(struct job_summary *total, const struct job_summary *one)
{
    total->digest = kit_mix_u64(total->digest ^ one->digest);
    total->steps += one->steps;
    total->duration += one->duration / SECOND;
    job_add_counters(&total->counters, &one->counters);
}

int main(int argc, char **argv)
{
    static const struct option options[] = {
        {"first", required_argument, NULL, 'f'},   {"seeds", required_argument, NULL, 'n'},
        {"seconds", required_argument, NULL, 's'}, {"verbose", no_argument, NULL, 'v'},
        {"receives", no_argument, NULL, 'r'},      {"windows", no_argument, NULL, 'w'},
        {"help", no_argument, NULL, 'h'},          {0}};
    uint64_t first = 1, seeds = 1, deadline = KIT_NEVER;
    bool verbose = false;
    struct job_summary (*run)(uint64_t seed, bool verbose) = job_run;
    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
        if (option == 'f' || option == 'n') {
            *(option == 'f' ? &first : &seeds) = number_from(optarg);
        } else if (option == 's') {
            deadline = kit_now_ns() + number_from(optarg) * SECOND;
        } else if (option == 'r') {
            run = job_run_with_receives;
        } else if (option == 'w') {
            run = sim_windows_run;
        } else if (option == 'v') {
            verbose = true;
        } else {
            fputs(usage, option == 'h' ? stdout : stderr);
            return option == 'h' ? 0 : 2;
        }
    }
    if (optind < argc) {
        fputs(usage, stderr);
        return 2;
    }

    struct job_summary total = {0};
    uint64_t done = 0;
    for (; done < seeds && kit_now_ns() < deadline; done++) {
        struct job_summary one = run(first + done, verbose);
        add(&total, &one);
    }
    const struct verbena_counters *count = &total.counters;
    printf("seeds=%" PRIu64 " steps=%" PRIu64 " virtual_seconds=%" PRIu64 " sent=%" PRIu64
           " coalesced=%" PRIu64 " ring=%" PRIu64 " puts=%" PRIu64 " gets=%" PRIu64
           " atomics=%" PRIu64 " reconnects=%" PRIu64 " closed=%" PRIu64 " digest=%016" PRIx64 "\n",
           done, total.steps, total.duration, count->sent, count->coalesced, count->ring,
           count->puts, count->gets, count->atomics, count->reconnects, count->closed,
           total.digest);
    return 0;
}
