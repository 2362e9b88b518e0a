//! The names of a place, as a recording has them.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::wire::{Place, PlaceNames};

#[serde_with::skip_serializing_none]
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Names {
    target: Option<String>,
    namespace: Option<String>,
    pod: Option<String>,
    workload_kind: Option<String>,
    workload: Option<String>,
    container: Option<String>,
}

impl Names {
    /// Absent if it has none.
    pub fn of(place: &Place) -> Option<Box<Self>> {
        let PlaceNames { target, namespace, pod, workload_kind, workload, container } =
            place.names.borrow().clone();
        let names = Self { target, namespace, pod, workload_kind, workload, container };
        (place.count_names() > 0).then(|| names.into())
    }
}

pub fn restore(cgroup: String, names: Option<Box<Names>>) -> Rc<Place> {
    let Names { target, namespace, pod, workload_kind, workload, container } = *names.unwrap_or_default();
    let place = Place::new(cgroup);
    place.names.replace(PlaceNames { target, namespace, pod, workload_kind, workload, container });
    place.into()
}
