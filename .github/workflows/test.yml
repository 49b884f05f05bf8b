name: Test

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  groups:
    runs-on: ubuntu-24.04
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v4
      - id: list
        run: |
          node --input-type=module >>"$GITHUB_OUTPUT" <<'END'
          import { GROUPS } from './test/groups.mjs';
          console.log(`names=${JSON.stringify(Object.keys(GROUPS))}`);
          END

  test:
    needs: groups
    strategy:
      fail-fast: false
      matrix:
        group: ${{ fromJSON(needs.groups.outputs.names) }}
        node: ["20"]
        # The wheel and the tarball hold this one.
        include:
          - group: quick
            node: "24"
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    container:
      image: buildpack-deps:bookworm
      # Tests make namespaces and mounts, and leave orphans for init to collect.
      options: --privileged --init
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
        with:
          node: ${{ matrix.node }}
      - run: npm test -- --project "$GROUP"
        env:
          GROUP: ${{ matrix.group }}

  lint:
    runs-on: ubuntu-24.04
    container: buildpack-deps:bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - run: npm ci --ignore-scripts
      - run: npm run lint
