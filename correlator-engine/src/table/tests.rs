use super::*;

fn drain<V>(mut table: Table<u32, V>) -> Vec<u32> {
    std::iter::from_fn(|| table.pop_if(|_| true)).map(|(key, _)| key).collect()
}

#[test]
fn evicts_the_entry_touched_longest_ago_and_counts_it() {
    let mut ledger = Ledger::default();
    let mut table = Table::new(ledger.live("things", 2));
    table.insert(1, 'a');
    table.insert(2, 'b');
    table.touch(&1);
    table.insert(3, 'c');
    assert_eq!(*table.touch_or_insert_with(1, || 'x'), 'a');
    table.touch_or_insert_with(4, || 'd');
    assert_eq!(drain(table), [1, 4]);
    assert_eq!((ledger.overflowed(), ledger.aged()), ([("things", 2)].into(), [].into()));
}

#[test]
fn a_noisy_owner_evicts_only_its_own_entries() {
    let mut table = Table::new(Limit::cache(100));
    (0..20).for_each(|key| table.on_behalf_of(key + 1).insert(key, ()));
    (1000..9000).for_each(|key| table.on_behalf_of(77).insert(key, ()));
    table.on_behalf_of(21).insert(20, ());
    let (quiet, noisy): (Vec<_>, Vec<_>) = drain(table).into_iter().partition(|&key| key < 1000);
    assert_eq!((quiet.len(), noisy), (21, (8921..9000).collect()));
}

#[test]
fn what_is_set_aside_ages_without_pushing_out_the_rest() {
    let mut ledger = Ledger::default();
    let mut table = Table::with_side(ledger.live("open", 2), ledger.recent("ended", 3));
    table.insert(0, ());
    for key in 1..=10 {
        let handle = table.enter(key, |_| (), |_, _| {}).0;
        table.set_aside(handle);
    }
    assert_eq!((0..=10).filter(|key| table.get(key).is_some()).collect::<Vec<_>>(), [0, 8, 9, 10]);
    assert_eq!((ledger.overflowed(), ledger.aged()), ([].into(), [("ended", 7)].into()));
    table.bring_back(table.handle(&9).unwrap(), |_, _| {});
    assert_eq!(drain(table), [0, 9]);
}

#[test]
fn a_handle_finds_nothing_in_a_slot_that_is_used_again() {
    let (mut slab, mut notes) = (Slab::new(Limit::cache(1)), Attached::default());
    let first = slab.insert(|_| 'a');
    notes.insert(first, "of a");
    let second = slab.insert(|_| 'b');
    assert_eq!((slab.remove(first), slab.get(second), notes.get(second)), (None, Some(&'b'), None));
    assert_eq!((*notes.get_or_default(second), notes.take(first)), ("", None));
}

#[test]
fn an_index_agrees_with_a_sorted_list() {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut slab, mut index, mut entries) =
        (Slab::new(Limit::cache(64)), Index::default(), Vec::<(_, _, _, Links)>::new());
    for _ in 0..5000 {
        if random.usize(..40) < entries.len() {
            let (.., handle, mut links) = entries.remove(random.usize(..entries.len()));
            index.remove(&mut links);
            slab.discard(handle);
        } else {
            let (keys, rank, mut links) =
                ([random.u8(..4), random.u8(4..30)], random.u64(..50), Links::default());
            let handle = slab.insert(|_| ());
            keys.into_iter().for_each(|key| index.insert(key, rank, handle, &mut links));
            entries.push((keys, rank, handle, links));
        }
        let key = random.u8(..8);
        let mut expected: Vec<_> = entries.iter().filter(|entry| entry.0.contains(&key)).collect();
        expected.sort_by_key(|entry| entry.1);
        assert!(index.get(key).eq(expected.iter().map(|entry| entry.2)));
        assert!(index.get_reversed(key).eq(expected.iter().rev().map(|entry| entry.2)));
    }
}

#[test]
fn forgotten_keys_are_all_known_and_few_others_are() {
    let mut forgotten = Forgotten::default();
    assert!(!forgotten.may_have(&0));
    (0..524_000).for_each(|key| forgotten.add(&key));
    assert!((0..524_000).step_by(97).all(|key| forgotten.may_have(&key)));
    let mistakes = |filter: &Forgotten| (-20_000..0).filter(|key| filter.may_have(key)).collect::<Vec<_>>();
    let mut replayed = Forgotten::default();
    (0..524_000).for_each(|key| replayed.add(&key));
    assert!((1..200).contains(&mistakes(&forgotten).len()));
    assert_eq!(mistakes(&forgotten), mistakes(&replayed));
}
