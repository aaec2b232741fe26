# A witness with no server. `witness init --github` writes this to .github/workflows/witness.yml, in a
# repository that holds witness.toml, requirements.txt and public/. See docs/witness/run-on-github-actions.md of witness-node.
#
# GitHub's terms limit its hosted runners to work on the repository's own software, and it may disable a
# repository for other use. Prefer the systemd timer, or a self-hosted runner, and keep the second publisher.
name: witness

"on":
  schedule:
    - cron: "7,22,37,52 * * * *" # GitHub drops most runs at the top of the hour
  workflow_dispatch:
    inputs:
      resolve:
        description: The id of a diverged incident to resolve
      note:
        description: Why. It is published.

# Two runs at once could sign two histories.
concurrency:
  group: witness
  cancel-in-progress: false

permissions:
  contents: write

jobs:
  witness:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      # Without `ref`, a run that had to wait, or a re-run, would start from old files.
      - uses: actions/checkout@v5
        with:
          ref: main
          fetch-depth: 0 # the second publisher cannot catch up with your own commits without their history

      - name: Install
        run: |
          python3 -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --quiet --requirement requirements.txt
          echo "$RUNNER_TEMP/venv/bin" >> "$GITHUB_PATH"

      # Only the mirror, which is checked against signed heads. Losing it costs a download.
      - uses: actions/cache/restore@v4
        id: cache
        with:
          path: state/mirror
          key: mirror-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: mirror-

      - name: Add the second publisher
        env:
          COPY_URL: ${{ secrets.COPY_URL }}
        run: git remote add copy "${COPY_URL:?set this secret to the URL of a repository on another host}"

      - name: Resolve
        if: inputs.resolve != ''
        env:
          WITNESS_KEY: ${{ secrets.WITNESS_KEY }}
          INCIDENT: ${{ inputs.resolve }}
          NOTE: ${{ inputs.note }}
        run: witness incidents resolve --note="$NOTE" -- "$INCIDENT"

      # It commits, pushes and alerts before it exits, so a failure here has already been published.
      - name: Witness and publish
        env:
          WITNESS_KEY: ${{ secrets.WITNESS_KEY }}
          ALERT_URL: ${{ secrets.ALERT_URL }}
          PING_URL: ${{ secrets.PING_URL }}
        run: witness once

      # If the push failed too, this is the copy of the evidence that outlives the runner.
      - name: Collect the incidents
        if: failure() && hashFiles('state/witness.db') != ''
        run: witness incidents --json > "$RUNNER_TEMP/incidents.json"

      - uses: actions/upload-artifact@v4
        if: failure() && hashFiles('state/witness.db') != ''
        with:
          name: incidents-${{ github.run_attempt }}
          path: ${{ runner.temp }}/incidents.json

      - uses: actions/cache/save@v4
        if: always() && hashFiles('state/mirror/**') != ''
        with:
          path: state/mirror
          key: ${{ steps.cache.outputs.cache-primary-key }}
