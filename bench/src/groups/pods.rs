//! A full node, on which pods start and end all the time.

use std::{
    collections::VecDeque,
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::{
    cgroup::EmptyCgroup,
    cluster::{CALLS_PER_BURST, Cluster, NODE},
    figures::{alternate, row},
    footprint::Footprint,
    observers::{Observer, WORKLOAD_CORE, pin},
    setup::{Build, Setup},
};

const PODS: u64 = 500;
const STARTS_PER_SECOND: u64 = 10;
/// Every pod is replaced in this time.
const SECONDS: u64 = 60;
/// A kubelet takes longer than so many starts, from learning of a pod to running it.
const SCHEDULED_AHEAD: u64 = 5;
const MAX_PERCENT: f64 = 3.0;
const MAX_MIB: f64 = 150.0;

#[derive(Default)]
struct Cost {
    starts_per_second: f64,
    percent: f64,
    /// The most of each that was seen.
    processes_mib: f64,
    maps_mib: f64,
}

pub fn measure(setup: &Setup) -> Result<()> {
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    let [costs] = alternate(setup.few_rounds(), [()], |()| cost(setup))?;
    let (percent, mib) = (costs.map(|it| it.percent), costs.map(|it| it.processes_mib + it.maps_mib));
    let is_within = percent.greatest().sum() <= MAX_PERCENT && mib.greatest().sum() <= MAX_MIB;
    row("500 pods with 10 starting each second, % of a core", 2, percent);
    row("… MiB in all", 0, mib);
    row("… MiB of that in the kernel's maps", 0, costs.map(|it| it.maps_mib));
    row("… the starts/s reached", 1, costs.map(|it| it.starts_per_second));
    let slowest = costs.map(|it| 1.0 / it.starts_per_second).greatest().sum();
    ensure!(slowest * STARTS_PER_SECOND as f64 <= 1.02, "this machine cannot start the pods fast enough");
    ensure!(is_within, "it takes more than {MAX_PERCENT}% of a core or {MAX_MIB} MiB");
    Ok(())
}

fn cost(setup: &Setup) -> Result<Cost> {
    pin(WORKLOAD_CORE)?;
    let (mut cluster, kubepods) = (Cluster::start(&setup.python)?, EmptyCgroup::create()?);
    let mut pods = VecDeque::new();
    for number in 0..PODS {
        let uid = cluster.schedule(number)?;
        pods.push_back(cluster.run(number, &uid, &kubepods.0)?);
    }
    let mut scheduled: VecDeque<_> =
        (PODS..PODS + SCHEDULED_AHEAD).map(|number| cluster.schedule(number)).collect::<Result<_>>()?;
    let observer = Observer::start(setup.correlator(Build::Current), |correlator, json| {
        correlator
            .args(["watch", "--annotation", "correlator/observe=true", "--node", NODE, "--json"])
            .arg(json);
        correlator.env("KUBECONFIG", cluster.kubeconfig());
    })?;
    // Meeting the pods that ran already is part of the start.
    pods.iter_mut().try_for_each(|pod| pod.workload.work().map(drop))?;
    observer.wait_for(|text| text.matches(r#""type":"call""#).count() as u64 >= PODS * CALLS_PER_BURST)?;

    let (footprint, mut cost) = (Footprint::of(observer.pid()?)?, Cost::default());
    let (before, began, starts) = (footprint.cpu_seconds()?, Instant::now(), SECONDS * STARTS_PER_SECOND);
    for start in 0..starts {
        cluster.end(pods.pop_front().context("no pod")?)?;
        scheduled.push_back(cluster.schedule(PODS + SCHEDULED_AHEAD + start)?);
        let uid = scheduled.pop_front().context("no pod")?;
        pods.push_back(cluster.run(PODS + start, &uid, &kubepods.0)?);
        pods[PODS as usize / 2].workload.work()?;
        if start % STARTS_PER_SECOND == 0 {
            cost.processes_mib = footprint.processes_mib()?.max(cost.processes_mib);
            cost.maps_mib = footprint.maps_mib()?.max(cost.maps_mib);
        }
        sleep((Duration::from_secs(start + 1) / STARTS_PER_SECOND as u32).saturating_sub(began.elapsed()));
    }
    let seconds = began.elapsed().as_secs_f64();
    cost.percent = 100.0 * (footprint.cpu_seconds()? - before) / seconds;
    cost.starts_per_second = starts as f64 / seconds;
    observer.finish()?.expect_calls((PODS + 2 * starts) * CALLS_PER_BURST)?;
    Ok(cost)
}
