name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  archive:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - run: make dist
      - name: Run the main job with the archive's binary, in an empty folder
        run: |
          mkdir "$RUNNER_TEMP/unpacked" "$RUNNER_TEMP/empty"
          tar --extract --strip-components 1 --directory "$RUNNER_TEMP/unpacked" --file target/dist/*.tar.gz
          cd "$RUNNER_TEMP/empty"
          test "v$(../unpacked/chaos --version | cut -d ' ' -f 2)" = "$GITHUB_REF_NAME"
          ../unpacked/chaos tools install
          ../unpacked/chaos run etcd-leader
      - name: Attach it to the release
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh release view "$GITHUB_REF_NAME" || gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes
          gh release upload "$GITHUB_REF_NAME" target/dist/*.tar.gz target/dist/*.sha256
