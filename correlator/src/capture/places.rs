//! The places of the cgroups that programs have run in, as the keeper tells them.

use std::rc::Rc;

use super::{
    consumer::Consumer,
    kernel::requests::{Location, Request},
};
use crate::keeper::Channel;
use correlator_engine::{
    table::{Limit, Table},
    wire::{Event, Pid, Place, PlaceNames, Time},
};

const MAX_CGROUPS: usize = correlator_ebpf::selection::MAX_WATCHED as usize;

pub struct Places(Table<u64, Rc<Place>>);

impl Places {
    pub fn new() -> Self {
        Self(Table::new(Limit::cache(MAX_CGROUPS)))
    }

    /// If the keeper has gone, that shows when its news is next asked for.
    pub fn find(&mut self, keeper: &Channel, cgroup: u64, pid: Pid, parent: Pid) -> Option<Rc<Place>> {
        if let Some(place) = self.0.touch(&cgroup) {
            return Some(place.clone());
        }
        let location: Option<Location> = keeper.ask(&Request::Locate { cgroup, pid, parent }).ok()?;
        let Location { cgroup: path, names } = location?;
        let place = Rc::new(Place { names: names.into(), ..Place::new(path) });
        self.0.insert(cgroup, place.clone());
        Some(place)
    }

    /// With no names, the cgroup has gone.
    pub fn change(
        &mut self,
        cgroup: u64,
        names: Option<PlaceNames>,
        time: Time,
        consumer: &mut impl Consumer,
    ) {
        match (self.0.get(&cgroup), names) {
            (Some(place), Some(names)) => consumer.event(Event::Named { time, place, names: &names }),
            _ => drop(self.0.remove(&cgroup)),
        }
    }
}
