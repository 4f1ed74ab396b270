# Publishes the course. Once, in the repository's Settings → Pages, set Source to "GitHub Actions".
name: site

on:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency: site

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 40
    env:
      CAPKIT_DATA: ${{ github.workspace }}/build/data
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
          cache: pip
      - uses: actions/setup-node@v7
        with:
          node-version: 22
      - run: make .venv/with-site TORCH=cpu
      - uses: actions/cache@v6
        with:
          path: build/data/idrid
          key: idrid-${{ hashFiles('capkit/data/readers/published.py') }}
      - name: Fetch IDRiD, unless the cache had it, so that the site shows real retinas
        run: .venv/bin/capkit fetch idrid
      - run: make site TORCH=cpu
        env:
          CAPKIT_REPOSITORY: ${{ github.server_url }}/${{ github.repository }}
      - uses: actions/upload-pages-artifact@v5
        with:
          path: build/site/html
      - uses: actions/upload-artifact@v7
        with:
          name: hosted
          path: build/site/hosted

  # A job of its own, so that nothing which the build installed can write to the repository.
  publish:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 15
    permissions:
      contents: write
      pages: write
      id-token: write
    environment:
      name: github-pages
      url: ${{ steps.pages.outputs.page_url }}
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: hosted
      - name: Replace the branch that the Colab and Kaggle buttons open
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          gh auth setup-git
          git init --quiet
          git add .
          git -c user.name="$GITHUB_ACTOR" -c user.email= commit --quiet -m "The lessons at $GITHUB_SHA"
          git push --force "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" HEAD:refs/heads/hosted-lessons
      - id: pages
        uses: actions/deploy-pages@v5
