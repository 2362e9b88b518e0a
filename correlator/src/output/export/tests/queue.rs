use super::super::queue::{self, BATCH_BYTES, BATCH_RECORDS, Priority};

/// Offers records of these sizes, and gives the length of each batch and the number dropped.
async fn batch(capacity: usize, sizes: &[usize]) -> (Vec<usize>, u64) {
    let (queue, mut batches) = queue::bounded(capacity);
    for &size in sizes {
        queue.push(vec![0u8; size], Priority::Normal);
    }
    let tally = queue.close();
    let mut lengths = Vec::new();
    while let Some(batch) = batches.next().await {
        batches.count_sent(batch.len() as u64);
        lengths.push(batch.len());
    }
    (lengths, tally.sent_and_dropped().1)
}

#[tokio::test]
async fn overflow_is_dropped_and_counted() {
    assert_eq!(batch(3, &[1; 10]).await, (vec![3], 7));
}

#[tokio::test]
async fn a_batch_ends_at_the_record_limit() {
    assert_eq!(batch(1000, &[1; BATCH_RECORDS + 1]).await, (vec![BATCH_RECORDS, 1], 0));
}

#[tokio::test]
async fn a_batch_ends_at_the_size_limit_and_a_larger_record_travels_alone() {
    let part = BATCH_BYTES * 2 / 5;
    assert_eq!(batch(10, &[part, part, part, BATCH_BYTES + 1, 1, 1]).await, (vec![2, 1, 1, 2], 0));
}

#[tokio::test]
async fn a_source_that_waits_loses_nothing_and_does_not_wait_for_a_failing_collector() {
    let (queue, mut batches) = queue::bounded(4);
    let offer = |queue: &queue::Queue<Vec<u8>>| {
        for _ in 0..100 {
            queue.await_room();
            queue.push(vec![0], Priority::Normal);
        }
    };
    let source = std::thread::spawn(move || {
        offer(&queue);
        queue
    });
    let mut taken = 0;
    while taken < 100 {
        taken += batches.next().await.unwrap().len();
    }
    let queue = source.join().unwrap();
    assert_eq!(queue.progress().dropped, 0);
    batches.count_failure();
    offer(&queue);
    assert_eq!(queue.progress().dropped, 96);
}

#[tokio::test]
async fn a_flood_of_low_priority_leaves_room_for_the_others() {
    let (queue, mut batches) = queue::bounded(8);
    (0..100).for_each(|_| queue.push(vec![0u8], Priority::Low));
    (0..100).for_each(|_| queue.push(vec![1], Priority::Normal));
    queue.push(vec![2], Priority::Urgent);
    queue.close();
    assert_eq!(batches.next().await.unwrap().concat(), [2, 0, 0, 0, 0, 0, 0, 1, 1]);
}
