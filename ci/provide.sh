# shellcheck shell=bash
# Functions that install missing tools, for scripts to source. They talk on stderr only.

MCXT_CACHE=${MCXT_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/mcxt}
MCXT_PACKAGE_LIST=$(dirname "${BASH_SOURCE[0]}")/packages.txt

say() {
    echo "mcxt: $*" >&2
}

# Prints the Debian packages of the given groups.
packages_of() {
    awk -v groups=" $* " '!/^#/ && NF && index(groups, " " $2 " ") { print $1 }' "$MCXT_PACKAGE_LIST"
}

# Prints those of the given Debian packages that are not installed.
missing_packages() {
    local installed package
    installed=$(dpkg-query -W -f '${db:Status-Status}=${Package} ' "$@" 2>/dev/null) || true
    for package in "$@"; do
        [[ " $installed" == *" installed=$package "* ]] || echo "$package"
    done
}

# Installs the given Debian packages, or fails with the command that would.
provide_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "this is not Debian; assuming that the equivalents of these are installed: $*"
        return
    fi
    local missing as_root=()
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0

    local install=(install -y --no-install-recommends "${missing[@]}")
    if ((EUID != 0)); then
        as_root=(sudo)
        [[ -t 0 ]] || as_root+=(-n)
    fi
    local apt=("${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq
        -o DPkg::Lock::Timeout=300 -o Dpkg::Use-Pty=0)
    say "installing Debian packages: ${missing[*]}"
    # One unreachable source fails the update, though the packages may well be in another.
    "${apt[@]}" update >&2 || true
    if ! "${apt[@]}" "${install[@]}" >&2; then
        say "could not install them. Run this, then try again:"
        echo "    sudo apt-get update && sudo apt-get ${install[*]}" >&2
        return 1
    fi
}

# Installs the given groups of ci/packages.txt.
provide_groups() {
    local packages
    mapfile -t packages < <(packages_of "$@")
    provide_packages "${packages[@]}"
}

# Prints the path of a program that can install from conda-forge, or fails.
conda_client() {
    command -v micromamba || command -v mamba || command -v conda
}

# provide_conda NAME SPEC...: installs conda-forge's packages in $MCXT_CACHE/NAME, unless it exists.
provide_conda() {
    local prefix=$MCXT_CACHE/$1 client
    shift
    [[ -d $prefix/conda-meta && ! -e $prefix.partial ]] && return
    local create=(create -q -y -p "$prefix" --override-channels -c conda-forge "$@")
    if client=$(conda_client); then
        say "installing $* from conda-forge in $prefix"
        mkdir -p "$MCXT_CACHE"
        touch "$prefix.partial"
        rm -rf "$prefix"
        "$client" "${create[@]}" >&2 && rm "$prefix.partial" && return
    fi
    say "could not install $*. With micromamba, mamba or conda on PATH, try again, or run:"
    echo "    rm -rf $prefix $prefix.partial && micromamba ${create[*]}" >&2
    return 1
}

# Prints a deb-src line for each archive of the distribution that apt uses.
source_archives() {
    # shellcheck disable=SC2016 # apt expands these.
    apt-get indextargets --format 'deb-src [signed-by=KEYS] $(REPO_URI) $(RELEASE) main' \
        'Identifier: Packages' 'Origin: Debian' |
        sed 's|KEYS|/usr/share/keyrings/debian-archive-keyring.gpg|' | sort -u
}

# Unpacks a Debian source package in $MCXT_CACHE/NAME-source, unless that exists. It needs no root,
# and leaves apt's settings and lists alone.
provide_source() {
    local target=$MCXT_CACHE/$1-source work status=0
    [[ -d $target ]] && return
    say "unpacking Debian's source package $1 in $target"
    mkdir -p "$MCXT_CACHE"
    work=$(mktemp -d "$target.XXXXXX")
    mkdir -p "$work/lists/partial" "$work/cache" "$work/source"
    local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
        -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work/cache" -o APT::Sandbox::User=root)
    if ! (cd "$work" && source_archives >sources.list && "${apt[@]}" update &&
        "${apt[@]}" source --download-only "$1" &&
        tar -xf "$1"_*.orig.tar.?z --strip-components=1 -C source && mv -T source "$target") >&2; then
        say "could not fetch it. Enable deb-src for apt, then run:"
        echo "    apt-get source $1 && mv $1-*/ $target" >&2
        status=1
    fi
    rm -rf "$work"
    return "$status"
}
