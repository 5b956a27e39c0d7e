# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
name: qprnic lab
description: Run a command in virtual machines, or in network namespaces, that have an emulated RDMA card
inputs:
  run:
    description: The commands for every guest, for sh. They start in the workspace, which is shared
    required: true
  options:
    description: Options for "qprnic-lab run" or "qprnic-lab sweep", split at white space
    default: --guests 2
  action:
    description: run, or sweep to run the commands under each fault that they could meet
    default: run
runs:
  using: composite
  steps:
    - name: Name the cache
      id: cache
      shell: bash
      run: |
        echo "key=$(cat "$GITHUB_ACTION_PATH"/tools/qprnic_lab/prepare/*.py | sha256sum | cut -c-16)" \
          >>"$GITHUB_OUTPUT"
    - uses: actions/cache@v5
      with:
        # A saved guest is of no use after its host's next boot.
        path: |
          ~/.cache/qprnic/*
          !~/.cache/qprnic/guest-*
        key: qprnic-${{ steps.cache.outputs.key }}
    - name: Make the runner fit for the lab
      shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
      run: |
        # The lab's own advice is to join the group kvm, which takes a new login.
        [[ $EUID == 0 || ! -e /dev/kvm ]] || sudo chown "$EUID" /dev/kvm
        native=()
        [[ ! " ${OPTIONS-} " =~ [[:space:]]--native[[:space:]] ]] || native=(--native)
        "$GITHUB_ACTION_PATH/tools/qprnic-lab" doctor --fix "${native[@]}"
    - name: Run in the lab
      id: lab
      shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
        COMMANDS: ${{ inputs.run }}
        ACTION: ${{ inputs.action }}
      run: |
        read -rd '' -a options <<<"$OPTIONS" || :
        lab=("$GITHUB_ACTION_PATH/tools/qprnic-lab")
        # With the job's variables and PATH, so that the commands find the job's own tools.
        [[ $EUID == 0 || " ${options[*]} " != *" --native "* ]] ||
          lab=(sudo --preserve-env env "PATH=$PATH" "${lab[@]}")
        # Each artifact of a workflow needs a name of its own.
        folder=$(mktemp -d "$RUNNER_TEMP/qprnic-report-$GITHUB_JOB-XXXXXX")
        printf 'name=%s\nreport=%s\n' "${folder##*/}" "$folder/report.html" >>"$GITHUB_OUTPUT"
        "${lab[@]}" "$ACTION" --share . --report "$folder/report.html" "${options[@]}" \
          -- sh -ec "$COMMANDS"
    - if: ${{ !cancelled() && steps.lab.outputs.report }}
      uses: actions/upload-artifact@v7
      with:
        name: ${{ steps.lab.outputs.name }}
        path: ${{ steps.lab.outputs.report }}
        if-no-files-found: ignore
