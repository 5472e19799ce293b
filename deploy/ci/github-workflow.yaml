# Gates pull requests to a repository that holds haproxy.cfg, manifests/ and expect.tsv. Copy it to
# .github/workflows/, and set the repository variables FAIRWAY_GIT_URL and FAIRWAY_TAG.
# It needs no cluster and no secret. On another CI system, run the same commands.
name: fairway

on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]

permissions:
  contents: read

defaults:
  run:
    # Naming the shell turns pipefail on, without which tee would hide a failure.
    shell: bash

jobs:
  gate:
    runs-on: ubuntu-latest
    steps:
      # This is the merge commit, whose first parent is the base branch.
      - uses: actions/checkout@v5
        with:
          fetch-depth: 2

      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
          cache: false

      - name: install
        env:
          FAIRWAY_GIT_URL: ${{ vars.FAIRWAY_GIT_URL }}
          FAIRWAY_TAG: ${{ vars.FAIRWAY_TAG }}
        run: |
          git clone --depth 1 --branch "$FAIRWAY_TAG" "$FAIRWAY_GIT_URL" "$RUNNER_TEMP/fairway"
          CGO_ENABLED=0 go -C "$RUNNER_TEMP/fairway" install -trimpath ./cmd/fairway

      # Fails on a configuration or a policy that cannot work. Add --fail-on warning to be stricter.
      - name: doctor
        run: fairway doctor haproxy.cfg manifests/

      # Fails if a connection that works on the base branch breaks, unless the label says that this is meant.
      - name: diff
        if: ${{ !cancelled() }}
        continue-on-error: ${{ contains(github.event.pull_request.labels.*.name, 'breaks-connections') }}
        run: |
          git worktree add --detach "$RUNNER_TEMP/base" HEAD^1
          fairway diff -f "$RUNNER_TEMP/base/manifests/" --against manifests/ --format markdown | tee -a "$GITHUB_STEP_SUMMARY"

      # Fails if a connection in expect.tsv gets another verdict, such as one that must stay denied.
      - name: test
        if: ${{ !cancelled() }}
        run: fairway test expect.tsv -f manifests/
