//! The chart in a real API server, and correlator as the chart runs it, on cgroups like a kubelet's.

mod chart;
mod kubelet;
mod pods;

use correlator_tests::Cluster;

/// One test, since a server takes seconds to start.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_chart_is_accepted_and_observes_the_pods_that_it_selects() {
    let cluster = &mut Cluster::start();
    chart::installs_with_the_least_rights(cluster);
    chart::runs_a_gate_that_asks_for_certificates(cluster);
    pods::a_refusal_is_explained(cluster);
    pods::are_followed(cluster);
}
