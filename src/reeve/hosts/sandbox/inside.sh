# The first thing to run in the sandbox, for each command. Arguments: directory, Python, relay, proxy's socket.
# The first line of input is the script. Each later one is an interrupt, and the end of input is a kill,
# because no signal passes through a container engine's client.
IFS= read -r reeve_script || exit 125
cd -- "$1" 2>/dev/null || { echo "The sandbox has no directory $1." >&2; exit 125; }

unset {HTTP,HTTPS,ALL,NO,FTP}_PROXY {http,https,all,no,ftp}_proxy # an engine passes on its own
if command -v "$2" >/dev/null; then
    exec 3< <(exec "$2" -IS -c "$3" "$4" </dev/null 2>/dev/null)
    relay=$!
    if read -r port <&3; then
        proxy=http://127.0.0.1:$port
        export HTTP_PROXY=$proxy HTTPS_PROXY=$proxy ALL_PROXY=$proxy http_proxy=$proxy https_proxy=$proxy all_proxy=$proxy
    fi
    exec 3<&-
fi

exec 3>&2 2>/dev/null
set -m # a process group of its own, in which SIGINT is not ignored
"$BASH" --norc -s < <(printf '%s\n' "$reeve_script") 2>&3 3>&- &
group=$!
set +m
{
    while read -r _; do kill -INT -- "-$group"; kill -CONT -- "-$group"; done
    kill -KILL -- "-$group"
} <&0 >/dev/null 3>&- &
wait "$group"
status=$?
kill -KILL -- "-$group" $! $relay
exit "$status"
