# The far end of a channel. It needs bash and GNU coreutils, and nothing else.
#
# A request is one line, `{ serve FUNCTION ARGUMENT...; }`, so one that arrives in part does not parse. Its reply is
# any number of fields, then the function's status and what it wrote to stderr. `$mark` separates them.
# Here-documents and here-strings are never used, since bash may put them on disk.

set +aeu
unset CDPATH GLOBIGNORE # which also turns dotglob off
shopt -s nullglob dotglob
own_locale=${LC_ALL-}
export LC_ALL=C
exec 2>/dev/null

serve() {
    local fault status
    { fault=$(exec 2>&1 >&3 3>&-; "$@"); status=$?; } 3>&1
    printf '%s,%s%s,%s%s.' "$mark" "$status" "$mark" "$fault" "$mark"
}

field() { printf '%s%s,' "${1-}" "$mark"; }

fail() { echo "$1" >&2; exit 1; }

# Most files are short text, which the shell can copy without starting a program. This fails on any other.
copy_text() {
    local text
    [[ -f $1 && -r $1 ]] && ! IFS= read -r -d '' -n 16384 text <"$1" && printf %s "$text"
}

# Asked once on each channel.
hello() {
    ((BASH_VERSINFO[0] * 100 + BASH_VERSINFO[1] >= 402)) || fail "its bash is version $BASH_VERSION"
    hash base64 cat dd head readlink stat stdbuf tail
}

# The bytes that follow a request, left in `$payload`. They are held in memory until all of them have come.
receive() {
    payload=$(head -c "$1")
    ((${#payload} == $1)) || fail "The data did not arrive whole"
}
