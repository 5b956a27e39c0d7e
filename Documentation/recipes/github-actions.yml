# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
name: RDMA tests
on: [push, pull_request]

jobs:
  rdma:
    runs-on: ubuntu-latest
    container:
      image: debian:13
      options: --privileged  # the lab makes namespaces
    timeout-minutes: 45
    strategy:
      matrix:
        protocol: [roce, iwarp]
    env:
      QPRNIC_CACHE: /var/cache/qprnic
    steps:
      - run: apt-get update && apt-get install --yes ca-certificates git python3 zstd
      - uses: actions/checkout@v4
        with:
          submodules: true
      - uses: actions/cache@v4
        with:
          path: ${{ env.QPRNIC_CACHE }}
          key: qprnic-${{ hashFiles('qprnic/tools/qprnic_lab/prepare/*.py') }}
      - run: qprnic/tools/qprnic-lab setup run
      - run: qprnic/tools/qprnic-lab exec --share . -- make
      - run: >
          qprnic/tools/qprnic-lab run --guests 2 --protocol ${{ matrix.protocol }}
          --share . --timeout 900 -- ./run-tests
      - if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: consoles-${{ matrix.protocol }}
          path: qprnic/build/logs
