# A GitHub Actions job that fails a pull request unless its system message is shown to be about as good as
# the current one. Copy it to .github/workflows/. It expects system.txt, prompts.csv and criteria.txt in the
# repository, and a few hundred prompts: with fewer, the interval is too wide for an even result to pass.
name: Check the system message
on:
  pull_request:
    paths: [system.txt]
jobs:
  compare:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0, submodules: true}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install ./vendor/dpg  # wherever you keep a checkout of dpg
      - run: git show "origin/$GITHUB_BASE_REF:system.txt" > current.txt
      - name: Compare the new system message with the current one
        env:
          OPENAI_API_KEY: ${{ secrets.OPENAI_API_KEY }}
        run: |
          dpg compare -i prompts.csv -m gpt-6-luna -s @current.txt -s @system.txt \
            --judge gpt-6.2-sol --criteria @criteria.txt --max-cost 2 -o results --fail-below 45
      - if: always()
        run: dpg report results --markdown >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        uses: actions/upload-artifact@v4
        with: {name: report, path: results/report.html}
