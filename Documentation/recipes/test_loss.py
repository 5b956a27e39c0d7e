# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
def test_writes_outlast_packet_loss(lab):
    server, client = lab.guests
    before = client.counters()
    with lab.fault(client, "drop 1% direction=tx") as fault:
        serving = server.start("qprnic-pair ib_write_bw --iters 200")
        client.output("qprnic-pair ib_write_bw --iters 200")
        serving.wait().check()
    moved = client.counters() - before
    assert fault.hits > 0 and moved["recoverable_errors"] > 0
    assert moved["tx_write_requests"] >= 200
