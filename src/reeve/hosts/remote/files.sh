# Operations on files. `files.py` reads their replies. Paths are absolute, except the one given to `locate`.

BATCH=400 # names for one program, well within any limit on arguments

# locate BASE PATH: the path made absolute, its directory with links followed, and all of it with links followed.
locate() {
    local path=$2 tilde=${2%%/*}
    [[ $tilde =~ ^~[A-Za-z0-9._-]*$ ]] && eval "tilde=$tilde" && path=$tilde${2#"${2%%/*}"}
    [[ $path == /* ]] || path=${1:-$PWD}/$path
    field "$path"
    readlink -mnv -- "${path%/*}/" && field && readlink -mnv -- "$path" && field
}

is_there() { [[ -e $1 || -L $1 ]]; }

# Whether nothing is at a path. Any other reason why it cannot be seen is a failure.
is_absent() {
    local why
    is_there "$1" && return 1
    why=$(stat -- "$1" 2>&1 >/dev/null) && return 1
    [[ $why == *": No such file or directory" ]] || fail "$why"
}

# describe PATH...: a field of records, then the path and target of each link. Paths that have vanished are left out.
describe() {
    local start path
    for ((start = 1; start <= $#; start += BATCH)); do
        stat --printf '%f %s %u %g %.9Y %d:%i %n\0' -- "${@:start:BATCH}" 2>/dev/null
    done
    field
    for path; do
        [[ -L $path ]] && { field "$path"; readlink -n -- "$path"; field; }
    done
    return 0
}

examine() { is_absent "$1" || describe "$1"; }

can_list() { [[ -r $1 && -x $1 ]]; }

# list PATH LIMIT
list() {
    cd -- "$1" && can_list . || fail "Permission denied"
    local names=(*)
    field ${#names[@]}
    names=("${names[@]:0:$2}")
    describe "${names[@]/#/./}"
}

# bytes PATH OFFSET [COUNT]: never waits, even on /proc/kmsg or on a FIFO that has just taken the file's place.
bytes() {
    dd if="$1" bs=256K skip="$2" ${3:+count="$3"} iflag=nonblock,nofollow,skip_bytes,count_bytes status=none
}

# window PATH LINE BEHIND AHEAD: how many lines and bytes come before the line, then the bytes around its start.
window() {
    local lines=0 offset=0 behind=$3 ahead=$4
    [[ -f $1 ]] || { stat -- "$1" >/dev/null && fail "Not a regular file"; } || return
    if (($2 > 1)); then
        read -r lines offset < <(bytes "$1" 0 | head -n $(($2 - 1)) | wc -lc)
        ((lines == $2 - 1)) || ahead=0
    fi
    ((behind <= offset)) || behind=$offset
    field "$lines"
    field "$behind"
    bytes "$1" $((offset - behind)) | head -c $((behind + ahead))
    # The kernel's files give short reads, so it is `head` that counts. Once it has enough, `dd` ends of SIGPIPE.
    [[ ${PIPESTATUS[0]} != 1 ]] && field
}

# walk PATH LIMIT: how many parents are missing, a directory that cannot be read, and all that is under the path.
walk() {
    local paths=("$1") next missing=0 path=$1 closed=
    if is_absent "$1"; then
        while path=${path%/*}; [[ $path && ! -e $path ]]; do ((missing++)); done
        paths=()
    fi
    for ((next = 0; next < ${#paths[@]} && ${#paths[@]} <= $2; next++)); do
        path=${paths[next]}
        [[ -d $path && ! -L $path ]] || continue
        can_list "$path" && paths+=("${path%/}"/*) || closed=$path
    done
    field $missing
    field "$closed"
    describe "${paths[@]:0:$2 + 1}"
}

# contents LIMIT SIZE PATH [SIZE PATH]...
contents() {
    local limit=$1 next
    local -a words=("$@")
    for ((next = 1; next < ${#words[@]}; next += 2)); do
        local size=${words[next]} path=${words[next + 1]}
        # The kernel's files claim to be empty, and some of them wait.
        if ! { ((size)) && copy_text "$path"; }; then
            bytes "$path" 0 | head -c "$limit"
            [[ ${PIPESTATUS[0]} != 1 ]] || return
        fi
        field
    done
}

decoded() { printf %s "$payload" | base64 -d; }

# write PATH DRAFT SIZE PAYLOAD_SIZE
write() {
    local path=$1 draft=$2 size=$3 links old mode
    receive "$4"
    if is_absent "$path"; then
        mkdir -p -- "${path%/*}/" && fill_draft && mv -fT -- "$draft" "$path" && return
        rm -f -- "$draft"
        return 1
    fi
    [[ -f $path && ! -L $path ]] || fail "Not a regular file"
    # Renaming over a file would ignore its own permissions, so ask for them first.
    : >>"$path" && read -r links old mode < <(stat -c '%h %s %a' -- "$path") || return
    # Emptying is atomic anyway, and frees the space of a log only if its writer keeps the same file.
    if ((size && links == 1)) && (umask 077 && : >"$draft") 2>/dev/null; then
        fill_draft || { rm -f -- "$draft"; return 1; }
        inherit 2>/dev/null && mv -fT -- "$draft" "$path" 2>/dev/null && return
        rm -f -- "$draft"
    fi
    # A closed directory, an owner or label that cannot be given, a hard link, a bind mount or one of the kernel's files.
    overwrite
}

fill_draft() { decoded | dd of="$draft" bs=256K conv=fsync status=none; }

# `all` takes ACLs and SELinux labels where there are any, but is silent about an owner that it could not give.
inherit() {
    local facts
    cp --attributes-only --preserve=all --no-preserve=timestamps -- "$path" "$draft" || return
    facts=($(stat -c %u:%g:%a -- "$path" "$draft"))
    [[ ${facts[0]} == "${facts[1]}" ]]
}

put_at() { dd of="$path" bs=256K seek="$1" iflag=fullblock oflag=seek_bytes,nofollow conv=notrunc status=none; }

# What makes the file longer goes first, so that a full disk is met while the old content is whole.
overwrite() {
    if ((size > old)) && ! decoded | tail -c +$((old + 1)) | put_at "$old"; then
        truncate -s "$old" -- "$path" 2>/dev/null
        return 1
    fi
    decoded | head -c "$old" | put_at 0 || return
    ((size >= old)) || truncate -s "$size" -- "$path" || return
    # A write clears setuid, and only the owner can put it back. The kernel's files have nothing to sync.
    { chmod "$mode" -- "$path"; dd if=/dev/null of="$path" conv=notrunc,fsync; } 2>/dev/null
    return 0
}

remove() { stat -- "$1" >/dev/null && rm -rf -- "$1"; }

# vanish PATH PARENTS
vanish() {
    local path=$1 parents=$2
    rm -rf -- "$path" || return
    while path=${path%/*}; ((parents-- > 0)) && { ! is_there "$path" || rmdir -- "$path" 2>/dev/null; }; do :; done
}

# rebuild PATH DRAFT PAYLOAD_SIZE: the payload makes the draft by calling the four functions below.
rebuild() {
    local path=$1 draft=$2
    receive "$3"
    mkdir -p -- "${path%/*}/" || return
    if (umask 077 && eval "$payload"); then
        # What is there is set aside, not removed, until the draft has taken its place.
        if ! is_there "$path" || mv -T -- "$path" "$draft.old"; then
            mv -T -- "$draft" "$path" && rm -rf -- "$draft.old" && return
            is_there "$path" || mv -T -- "$draft.old" "$path"
        fi
    fi
    rm -rf -- "$draft"
    return 1
}

make_folder() { mkdir -- "$1" || exit; }

make_link() { ln -sT -- "$2" "$1" || exit; }

make_file() { printf %s "$2" | base64 -d >"$1" || exit; }

# stamp PATH OWNER MODE TIME: only root can give a file away, and content matters more than its owner.
stamp() {
    chown -h "$2" -- "$1" 2>/dev/null
    [[ -L $1 ]] || chmod "$3" -- "$1" || [[ ! -O $1 ]] || exit
    touch -chd "@$4" -- "$1" 2>/dev/null
    return 0
}
