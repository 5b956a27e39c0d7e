# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
name: RDMA tests
on: [push, pull_request]

jobs:
  rdma:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    strategy:
      matrix:
        protocol: [roce, iwarp]
    steps:
      - uses: actions/checkout@v6
        with:
          submodules: true
      - run: make
      - uses: ./qprnic
        with:
          options: --guests 2 --root / --protocol ${{ matrix.protocol }}
          run: ./run-tests
      - if: failure()
        uses: actions/upload-artifact@v7
        with:
          name: consoles-${{ matrix.protocol }}
          path: qprnic/build/logs
