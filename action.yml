# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
name: qprnic lab
description: Run a command in virtual machines that have an emulated RDMA card
inputs:
  run:
    description: The commands for every guest, for sh. They start in the workspace, which is shared
    required: true
  options:
    description: Options for "qprnic-lab run", split at white space
    default: --guests 2
runs:
  using: composite
  steps:
    - id: cache
      name: Name the cache
      shell: bash
      run: |
        echo "key=$(cat "$GITHUB_ACTION_PATH"/tools/qprnic_lab/prepare/*.py | sha256sum | cut -c-16)" \
          >>"$GITHUB_OUTPUT"
    - uses: actions/cache@v5
      with:
        path: ~/.cache/qprnic
        key: qprnic-${{ steps.cache.outputs.key }}
    - name: Make the runner fit for the lab
      shell: bash
      run: |
        # The lab's own advice is to join the group kvm, which takes a new login.
        [[ $EUID == 0 || ! -e /dev/kvm ]] || sudo chown "$EUID" /dev/kvm
        "$GITHUB_ACTION_PATH/tools/qprnic-lab" doctor --fix
    - name: Run in the lab
      shell: bash
      env:
        OPTIONS: ${{ inputs.options }}
        COMMANDS: ${{ inputs.run }}
      run: |
        read -rd '' -a options <<<"$OPTIONS" || :
        "$GITHUB_ACTION_PATH/tools/qprnic-lab" run --share . "${options[@]}" -- sh -ec "$COMMANDS"
