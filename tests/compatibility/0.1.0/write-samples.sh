# Has the `boundary` in PATH write each kind of output into ./samples. The released program wrote
# the stored samples this way, and the tests have today's program do the same.
set -eu
mkdir -p samples/state home runtime
chmod 700 samples/state runtime
export HOME="$PWD/home" XDG_RUNTIME_DIR="$PWD/runtime"

await() {
    until [ -e "$1" ]; do sleep 0.01; done
    rm "$1"
}

# Runs a command, and adds its report as one line. A sample may well be of a failure.
report() {
    boundary run --quiet --report report.json "$@" >/dev/null 2>&1 || true
    cat report.json >>samples/reports.jsonl
    rm report.json
}

for subcommand in run hold exec stop status wait logs list doctor \
    'as timeout' 'as tini' 'as docker-init' 'as dumb-init'; do
    boundary $subcommand --help | grep -E '^ {2,6}-' | sed -E 's/^ +//; s/  .*//' |
        grep -oE -- '(^| )--?[a-zA-Z][a-z-]*' | sed -E "s/^ ?/$subcommand /"
done >samples/flags.txt

# The command asks for its own stop once its child ignores TERM, so every run takes the same steps.
stubborn='trap "" TERM; sleep 600 & touch stop; wait'
report -- sh -c 'exit 3'
report --containment subreaper -- sh -c 'kill -USR1 $$'
report -- no-such-program
report --timeout 2 -- sleep 600
report --idle-timeout 0.05 -- sleep 600
report --max-output 16 -- seq 1000
report --stop-file stop --grace 0.1 --events samples/events.jsonl -- sh -c "$stubborn"
rm stop
report --memory 1G --cpu-time 0.05 -- sh -c 'while :; do :; done'
report --sandbox=best-effort -- true
boundary run --events samples/events.jsonl -- true

state='--state samples/state'
boundary hold $state --detach
boundary exec $state --detach -- sh -c 'echo first; exit 4' >/dev/null
boundary wait $state --job 1 --json >samples/wait-job.json || true
boundary exec $state --detach -- sh -c 'echo second; touch ready; exec sleep 600' >/dev/null
await ready
boundary exec $state -- boundary status $state --json >samples/status-live.json
boundary stop $state
boundary status $state --json >samples/status-ended.json || true
boundary wait $state --json >samples/wait.json

boundary hold --name dev --detach
boundary list --json >samples/list.json
boundary stop --name dev

boundary doctor --json >samples/doctor.json || true
