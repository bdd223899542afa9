"""The code that runs in the shell. It is POSIX, and uses no program.

One shell at a time, the server, runs the scripts. After each it forks a standby, which has its state and only waits.
If a later script ends the server, the standby forks the next one. Each server's parent reports its death.

The client names each script with a number, its step. The files in the exchange folder are these:

- `steps` gives the server the next step, and `STEP.sh` sets a variable to that step's script.
- `STEP.out` and `STEP.err` take its output. A process that it leaves running keeps them, and so spoils no later result.
- `STEP.wake` makes the standby of that step take over if a new step is written to it, and exit if it is closed.
- `left` takes the variables of a server that exits, if that is no bash.
- `replies` takes lines like `serving PID`, `done STATUS`, `saved STEP` and `died STATUS STEP`. The last names the
  step at which that server began.

A script can leave the server unable to go on, as `set -n`, `set -r` and unsetting our variables do. The server then
exits without saving, so the next script has the state from before that one.

The parts are variables and not functions, because dash limits how deep those can nest. No part that leads to a server
runs as a condition, where `set -e` would do nothing from then on.
"""

import shlex

# A backslash keeps an alias from applying, and `command` a function. Bash ends a `read` after TMOUT seconds.
# A plain sh ignores INT and QUIT for good after a `&`. So there the standby gets free by killing its waiting parent.
_SAVE = r"""
\command trap - EXIT; \command set +e; \command unset TMOUT
case ${BASH_VERSION-} in
'') (
    \command read -r __boundary_line </proc/self/stat
    ( \command kill -KILL "${__boundary_line%% *}" || \command exit; \command eval "$__boundary_stand_by" )
    \command exit
) ;;
*) ( ( \command trap - INT QUIT; \command eval "$__boundary_stand_by" ) & ) ;;
esac 7<"$__boundary_files.${__boundary_step:?}.wake" </dev/null >/dev/null 2>&1
\command echo "saved $__boundary_step" >"$__boundary_files.replies" && __boundary_unsaved=
"""

_STAND_BY = r"""
\command read -r __boundary_line <&7 || \command exit 0
\command exec 7<&-
\command eval '\command . "$__boundary_files.left"; __boundary_step='"${__boundary_line%% *}"
\command : >|"$__boundary_files.left"
\command cd "$PWD"
\command eval "$__boundary_lead"
"""

# The reply is in a trap, because a script's trap for ERR may end this process too. Bash also runs that trap when a
# signal ends it, and then with a status of 0, which must not pass for the script's.
_LEAD = r"""
__boundary_died=143
\command trap '\command echo "died $(($? ? $? : __boundary_died)) $__boundary_step" >"$__boundary_files.replies"' EXIT
( \command eval "$__boundary_serve" )
__boundary_died=$?
"""

# A fork of a plain sh stays in its trap for good, which changes what `exit` does. So it passes on only variables.
_AT_EXIT = r"""
case ${BASH_VERSION-} in
'') { \set; \export -p; } >|"${__boundary_files:?}.left" ;;
*) \command eval "$__boundary_save" ;;
esac
"""

# The loop ends unless its last round has got as far as saving. Under `set -n` every condition holds without being run,
# so `until` ends where `while` would spin.
_SERVE = r"""
\command read -r __boundary_line </proc/self/stat
\command echo "serving ${__boundary_line%% *}" >"$__boundary_files.replies"
\command eval "$__boundary_save"
until \command test "$__boundary_unsaved" || ! \command read -r __boundary_line <"$__boundary_files.steps"; do
    __boundary_step=${__boundary_line%% *} __boundary_unsaved=yes
    \command . "$__boundary_files.$__boundary_step.sh" || \command exit
    \command trap '{ \unset -f command; \command eval "$__boundary_at_exit"; } 2>/dev/null' EXIT
    \command trap '\command exit 143' TERM
    for __boundary_line in once; do
        __boundary_return && \command :
        \command eval "$__boundary_script" </dev/null \
            >"$__boundary_files.$__boundary_step.out" 2>"$__boundary_files.$__boundary_step.err"
    done
    __boundary_status=$?
    \unset -f command
    \command echo "done $__boundary_status" >"${__boundary_files:?}.replies" || \command exit "$__boundary_status"
    \command eval "$__boundary_save"
done
"""

# The shell prints its parent's PID. The kernel adds its own, as the client's namespace numbers it.
GREETING = "echo $PPID\n"


def program_line(program: str | None) -> list[str]:
    if program is None:
        return ["sh", "-c", "command -v bash >/dev/null && exec bash -s; exec sh -s"]
    return [program, "-s"]


def start_up(files: str) -> str:
    """Starts the first server. The first shell outlasts it, so that `$$` stays a live process."""
    return f"""
__boundary_files={shlex.quote(files)}
__boundary_save={shlex.quote(_SAVE)}
__boundary_stand_by={shlex.quote(_STAND_BY)}
__boundary_lead={shlex.quote(_LEAD)}
__boundary_at_exit={shlex.quote(_AT_EXIT)}
__boundary_serve={shlex.quote(_SERVE)}
__boundary_step=0 __boundary_status=0 __boundary_unsaved=yes
__boundary_return() {{ \\return "${{__boundary_status:-0}}"; }}
[ -z "${{BASH_VERSION-}}" ] || shopt -s expand_aliases
exec >/dev/null 2>&1
( eval "$__boundary_lead" ) </dev/null
"""


def step_line(step: int) -> bytes:
    """A script may have put digits into IFS, and `read` drops no delimiter from a line that goes on after it."""
    return b"%d is next\n" % step


def assignment(script: str) -> bytes:
    return f"__boundary_script={shlex.quote(script)}\n".encode(errors="surrogateescape")
