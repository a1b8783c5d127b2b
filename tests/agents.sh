# shellcheck shell=bash disable=SC2154
# Installs real coding agents for the tests. Source it after tools.sh.

# npm_agent NAME PACKAGE@VERSION
npm_agent() {
    local prefix=$cache/agent-$1-${2##*@}
    if [[ ! -e $prefix/installed ]]; then
        rm -rf "$prefix"
        attempt "install $2" env "PATH=$node_bin:$PATH" npm install --global --prefix "$prefix" "$2"
        touch "$prefix/installed"
    fi
    agents_path=$prefix/bin:$agents_path
}

# python_agent NAME PACKAGE==VERSION
python_agent() {
    local prefix=$cache/agent-$1-${2##*==}
    if [[ ! -e $prefix/installed ]]; then
        need python3 "for $1, in version 3.11 or later"
        attempt "make a Python environment" python3 -m venv --clear "$prefix"
        attempt "install $2" "$prefix/bin/pip" install "$2"
        touch "$prefix/installed"
    fi
    agents_path=$prefix/bin:$agents_path
}

# Installs the agents that THREADLE_TEST_AGENTS names. They do not go on PATH: the tests look for
# them in THREADLE_TEST_AGENTS_PATH alone, so they never run a copy that has somebody's login.
install_agents() {
    repeated && return
    local agent agents_path node_bin PATH=$PATH
    need unshare "to keep coding agents off the network"
    need ip "to give coding agents a loopback interface of their own"
    need script "to give a coding agent's user a terminal"
    use_conda nodejs 22.22.3
    node_bin=${PATH%%:*}
    agents_path=$node_bin
    export THREADLE_TEST_AGENTS=${THREADLE_TEST_AGENTS:-claude-code hermes}
    for agent in $THREADLE_TEST_AGENTS; do
        case $agent in
        claude-code) npm_agent "$agent" @agentclientprotocol/claude-agent-acp@0.117.1 ;;
        hermes) python_agent "$agent" 'hermes-agent[acp]==0.19.0' ;;
        codex) npm_agent "$agent" @agentclientprotocol/codex-acp@2.14.1 ;;
        opencode) npm_agent "$agent" opencode-ai@1.19.5 ;;
        gemini) npm_agent "$agent" @google/gemini-cli@0.72.0 ;;
        *) die "there is no agent named $agent" "they are: claude-code hermes codex opencode gemini" ;;
        esac
    done
    export THREADLE_TEST_AGENTS_PATH=$agents_path
}
