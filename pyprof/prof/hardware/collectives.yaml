# Constants of a model of time (docs/accuracy.md). tools/fit_attainable.py writes this file.
# A family lists what differs from the common constants, and a device what differs from its family's.
# Sources are files of the corpus.
common:
  source: all those below
  constants: {direct_hops: 0.803, send_start_us: 2.16, send_gain: 1.48, network_hop_us: 12.1, pcie_pair_share: 0.6,
    pcie_share: 0.362, bridged_share: 0.741, skew_us: 19.1, call_us: 6.48, hop_us: 0.98, bulk_start_us: 15.5, eager_share: 0.469,
    pair_share: 0.533, peer_share: 0.652, all_reduce_gain: 1.15, direct_gain: 0.986}
families:
  Ada:
    source: runs/collectives.tsv.gz
    constants: {call_us: 5.68, hop_us: 0.791, bulk_start_us: 12.8, eager_share: 0.561}
  Ampere:
    source: runs/collectives.tsv.gz
    constants: {call_us: 10.3, hop_us: 0.779, bulk_start_us: 23.2, eager_share: 0.379, pair_share: 0.551, peer_share: 0.623,
      all_reduce_gain: 1.09, direct_gain: 1.01}
  Blackwell:
    source: runs/collectives.tsv.gz
    constants: {call_us: 8.03, hop_us: 1.26, bulk_start_us: 13.5, eager_share: 0.447, pair_share: 0.491, peer_share: 0.639,
      direct_gain: 0.895}
  Hopper:
    source: runs/collectives.tsv.gz
    constants: {call_us: 5.32, hop_us: 0.806, bulk_start_us: 12.6, eager_share: 0.447, pair_share: 0.55, peer_share: 0.683,
      all_reduce_gain: 1.21, direct_gain: 1.05}
  RTX Blackwell:
    source: runs/collectives.tsv.gz
    constants: {call_us: 4.6, hop_us: 1.46, bulk_start_us: 17.2, eager_share: 0.529}
devices: {}
