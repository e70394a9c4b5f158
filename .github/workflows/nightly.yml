name: Nightly
on:
  schedule:
    - cron: "23 2 * * *"
  workflow_dispatch:
permissions:
  contents: read
concurrency: nightly
jobs:
  scenarios:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - name: Restore the earlier nights
        uses: actions/cache/restore@v4
        with:
          path: results/nightly
          key: nights-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nights-
      - name: Run this shard
        env:
          SHARD: ${{ matrix.shard }}/${{ strategy.job-total }}
          STUDIES: scripts/nightly-studies.txt
        # Not through make, which turns every exit code into 2. An inconclusive night is a warning.
        run: |
          make build
          target/release/chaos tools install
          touch started
          CHAOS=target/release/chaos scripts/nightly.sh || code=$?
          cat results/nightly/tonight.md >>"$GITHUB_STEP_SUMMARY"
          if [ "${code:-0}" = 3 ]; then echo "::warning::a scenario was inconclusive"; else exit "${code:-0}"; fi
      - name: Pick out this shard's scenarios
        if: ${{ !cancelled() }}
        run: |
          mkdir shard
          find results/nightly -mindepth 1 -maxdepth 1 -type d -newer started -exec mv --target-directory shard {} +
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shard
          retention-days: 1

  trend:
    needs: scenarios
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: ./.github/actions/prepare
      - name: Restore the earlier nights, for any scenario whose shard was lost
        uses: actions/cache/restore@v4
        with:
          path: results/nightly
          key: nights-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: nights-
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          merge-multiple: true
          path: shards
      - name: Merge the shards and write the trend page
        run: |
          make build
          mkdir -p results/nightly
          for scenario in shards/*; do
            rm -rf "results/nightly/${scenario#shards/}"
            mv "$scenario" results/nightly
          done
          { echo '```' && target/release/chaos trend results/nightly && echo '```'; } >>"$GITHUB_STEP_SUMMARY"
      - uses: actions/cache/save@v4
        with:
          path: results/nightly
          key: nights-${{ github.run_id }}-${{ github.run_attempt }}
      - uses: actions/upload-artifact@v4
        with:
          name: reports
          path: results/nightly
