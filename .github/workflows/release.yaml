name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

defaults:
  run:
    # Naming the shell turns pipefail on.
    shell: bash

jobs:
  names:
    runs-on: ubuntu-24.04
    outputs:
      version: ${{ steps.names.outputs.version }}
      registry: ${{ steps.names.outputs.registry }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Check that the crate and the chart have the tag's version
        id: names
        run: |
          version=${GITHUB_REF_NAME#v}
          grep -Fx "version = \"$version\"" Cargo.toml
          grep -Fx "version: $version" charts/berth/Chart.yaml
          grep -Fx "appVersion: $version" charts/berth/Chart.yaml
          echo "version=$version" >>"$GITHUB_OUTPUT"
          echo "registry=ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" >>"$GITHUB_OUTPUT"

  test:
    needs: names
    uses: ./.github/workflows/ci.yaml

  # Each architecture builds on its own kind of machine, since the compiler is very slow under emulation.
  build:
    needs: [names, test]
    strategy:
      matrix:
        include:
          - {arch: amd64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    permissions:
      contents: read
      packages: write
    env:
      IMAGE: ${{ needs.names.outputs.registry }}/berth:${{ needs.names.outputs.version }}-${{ matrix.arch }}
      ARCHIVE: berth-${{ needs.names.outputs.version }}-linux-${{ matrix.arch }}.tar.gz
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - name: Build the image, and try it
        run: |
          docker build --tag "$IMAGE" --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" .
          docker run --rm "$IMAGE" demo
      - name: Pack the image's binary
        run: |
          docker cp "$(docker create "$IMAGE"):/berth" berth
          tar -czf "$ARCHIVE" berth LICENSE
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.arch }}
          path: ${{ env.ARCHIVE }}
          if-no-files-found: error
      - name: Push the image
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          docker push "$IMAGE"

  publish:
    needs: [names, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ github.token }}
      REGISTRY: ${{ needs.names.outputs.registry }}
      VERSION: ${{ needs.names.outputs.version }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - name: Join the two images under one tag
        run: |
          docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          image=$REGISTRY/berth:$VERSION
          docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
      # Only the published chart and manifests name a registry, because only now does it hold the image.
      - name: Pack the chart and the manifests
        run: |
          sed -i "s|^  repository: berth$|  repository: $REGISTRY/berth|" charts/berth/values.yaml
          scripts/manifests
          grep -F "$REGISTRY/berth:$VERSION" manifests/berth.yaml
          cp manifests/berth.yaml manifests/repair/repair.yaml dist
          helm package charts/berth --destination dist
      - name: Push the chart
        run: |
          helm registry login ghcr.io --username "$GITHUB_ACTOR" --password-stdin <<<"$GH_TOKEN"
          helm push "dist/berth-$VERSION.tgz" "oci://$REGISTRY/charts"
      - name: Make the release
        working-directory: dist
        run: |
          sha256sum -- * >../SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes ./* ../SHA256SUMS
