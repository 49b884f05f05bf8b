# Builds the packages of a tag, and keeps them with the run. It publishes nothing.
name: Package

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    uses: ./.github/workflows/test.yml

  package:
    needs: test
    runs-on: ubuntu-24.04
    container: buildpack-deps:bookworm
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/set-up
      - name: Check that the tag names the version
        run: |
          version=$(node -p "require('./package.json').version")
          if [ "$GITHUB_REF_NAME" != "v$version" ]; then
            echo "The tag is $GITHUB_REF_NAME, but package.json has version $version" >&2
            exit 1
          fi
      - run: npm run package
      - run: npm pack --pack-destination packages
      - uses: actions/upload-artifact@v4
        with:
          name: packages
          path: packages/
          if-no-files-found: error
