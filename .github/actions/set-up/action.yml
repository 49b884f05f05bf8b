name: Set up
description: Gives a Debian 12 container Node and micromamba. Kiln's own scripts install the rest.
inputs:
  node:
    description: The version of Node.
    default: "20"
runs:
  using: composite
  steps:
    - uses: actions/setup-node@v4
      with:
        node-version: ${{ inputs.node }}
    - uses: mamba-org/setup-micromamba@v2
      with:
        init-shell: none
        micromamba-binary-path: /usr/local/bin/micromamba
    # The checkout belongs to the runner's user, and the container's commands run as root.
    - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      shell: bash
