"""The time of collectives, with round constants, and the links that device files give."""

from typing import get_args

import numpy as np
import pytest
from msgspec.structs import replace

from pyprof.model.device import Device, Links
from pyprof.model.errors import InputError
from pyprof.prof.hardware.cluster import Cluster, cluster_of, links_in_words, links_of
from pyprof.prof.hardware.collectives import (
    NETWORK_SHARE,
    Collective,
    collective_ns,
    collectives_ns,
    shipped_collectives,
)
from pyprof.prof.hardware.device_file import devices_as_yaml, read_devices
from pyprof.prof.hardware.devices import chosen_devices, known_devices

LINKS = Links(host_gb_per_s=10, peer_gb_per_s=100, gpus_per_node=4, network_gbit_per_s=160 / NETWORK_SHARE)
CARD = Device("Card", gb_per_s=1000, links=LINKS)
PLAIN = {name: 0.0 if name.endswith("_us") else 1.0 for name in shipped_collectives().common.constants}
H100 = "name: Mine, gb_per_s: 2400, vector_tflops: {fp32: 67}, matrix_tflops: {bf16: 989}"


def time_of(kind, gpus, nodes=1, size=8000, links=LINKS, **constants):
    card = replace(CARD, links=links)
    return collectives_ns(
        kind, np.array([size]), gpus, nodes, card, cluster_of(card), PLAIN | constants
    ).item()


@pytest.mark.parametrize(
    ("kind", "ns"),
    [("all_reduce", 120), ("all_gather", 60), ("reduce_scatter", 60), ("all_to_all", 60), ("broadcast", 80)],
)
def test_each_gpu_sends_what_nccls_bus_bandwidth_counts(kind, ns):
    assert time_of(kind, 4) == pytest.approx(ns)


def test_a_group_has_its_own_gpus_share_of_each_nodes_network():
    assert time_of("all_gather", 8, nodes=2) == pytest.approx(7000 / 20)
    assert time_of("all_gather", 2, nodes=2) == pytest.approx(4000 / 5)
    assert time_of("all_to_all", 8, nodes=2) == pytest.approx(4 * 4000 / 20)


def test_a_ring_has_a_hop_for_each_gpu_and_an_all_reduce_takes_a_tree_of_nodes():
    hops = {"size": 0, "hop_us": 1, "network_hop_us": 10, "call_us": 5}
    assert time_of("all_gather", 32, nodes=8, **hops) == pytest.approx(5000 + 24_000 + 70_000)
    assert time_of("all_reduce", 32, nodes=8, **hops) == pytest.approx(5000 + 2 * (3000 + 30_000))


def test_the_quicker_protocol_is_taken():
    protocols = {"eager_share": 0.5, "bulk_start_us": 1}
    assert [time_of("broadcast", 4, size=size, **protocols) for size in (1e4, 1e6)] == pytest.approx(
        [200, 11_000]
    )


@pytest.mark.parametrize(
    ("changes", "gpus", "nodes", "ns"),
    [
        ({"peer_gb_per_s": None}, 4, 1, 800),
        ({"peers": 2}, 2, 1, 80),
        ({"peers": 2}, 4, 1, 800),
        ({"peers": 72}, 8, 2, 80),
        ({"topology": "mesh"}, 2, 1, 240),
    ],
)
def test_a_group_goes_at_the_rate_of_the_link_that_joins_it(changes, gpus, nodes, ns):
    assert time_of("broadcast", gpus, nodes, links=replace(LINKS, **changes)) == pytest.approx(ns)


def test_on_every_listed_gpu_more_bytes_take_longer_and_no_link_is_beaten():
    for device in known_devices():
        links = links_of(device)
        for kind in get_args(Collective):
            small, large = (collective_ns(kind, size, 2, 1, device) for size in (4, 1e9))
            assert 2000 < small < 50_000 < 0.5e9 / (links.peer_gb_per_s or links.host_gb_per_s) < large
    assert collective_ns("all_reduce", 1e9, 1, 1, CARD) == 0


def test_a_cluster_is_the_usual_servers_unless_it_is_given():
    (device,) = chosen_devices("A100 SXM4 80GB")
    assert [cluster_of(device), cluster_of(device, 4), cluster_of(device, 4, 100)] == [
        (8, 1600),
        (4, 800),
        (4, 100),
    ]
    assert Cluster(8, 100).nodes_of([0, 7, 8, 24]) == 3


@pytest.mark.parametrize("version", [1, 2])
def test_a_file_without_links_takes_those_of_the_nearest_listed_gpu_and_says_so(tmp_path, version):
    (tmp_path / "old.yaml").write_text(f"version: {version}\ndevices: [{{{H100}}}]")
    (device,) = read_devices(tmp_path / "old.yaml")
    assert "450 GB/s link, as for the H100 SXM" in links_in_words(device, cluster_of(device))


def test_a_file_of_version_2_keeps_its_calibrated_constants(tmp_path):
    constants = "{floor_us: 3, conv_share: 0.4, matrix_ramp: 120, padding: 0.8, watts_per_tflops: 15}"
    (tmp_path / "old.yaml").write_text(
        f"version: 2\ndevices: [{{{H100}, watts: 500, attainable: {constants}}}]"
    )
    assert read_devices(tmp_path / "old.yaml")[0].attainable["floor_us"] == 3


def test_links_are_written_and_read_again(tmp_path):
    device = replace(CARD, links=Links(64, 448, 8, "mesh", 8, 3200))
    (tmp_path / "new.yaml").write_text(devices_as_yaml([device]))
    assert read_devices(tmp_path / "new.yaml") == (device,)


@pytest.mark.parametrize("links", ["gpus_per_node: 2.5", "gpus_per_node: 0", "nvlink: 450", "topology: ring"])
def test_a_mistake_in_the_links_is_refused_with_its_place(tmp_path, links):
    (tmp_path / "bad.yaml").write_text(f"version: 3\ndevices: [{{{H100}, links: {{{links}}}}}]")
    with pytest.raises(InputError, match=r"devices\[0\]\.links"):
        read_devices(tmp_path / "bad.yaml")
