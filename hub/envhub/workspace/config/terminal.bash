# Starts each terminal. In a project's folder, Minari reads and writes that project's datasets.

[[ -f ~/.bashrc ]] && source ~/.bashrc

_envhub_find_datasets() {
    # The path of the last time no longer leads here after a `cd`, or after a rename.
    [[ ${_envhub_folder-} -ef . ]] && return
    [[ ${MINARI_DATASETS_PATH-} == "${_envhub_datasets-}" ]] || return 0 # The person's own choice.
    _envhub_folder=$(env pwd -P 2> /dev/null)
    local projects=$HOME/projects/ inside
    if [[ $_envhub_folder == "$projects"* ]]; then
        inside=${_envhub_folder#"$projects"}
        _envhub_datasets=$projects${inside%%/*}/datasets
        export MINARI_DATASETS_PATH=$_envhub_datasets
    else
        unset MINARI_DATASETS_PATH _envhub_datasets
    fi
}

# Before each command, and not each prompt, for `cd project && agentclient eval ... --record ...`.
# The argument keeps the value of $_.
trap '_envhub_find_datasets "$_"' DEBUG
