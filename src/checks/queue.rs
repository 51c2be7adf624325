//! The bounds of a subscriber's queue.

use crate::Event;
use crate::client::{Queue, Subscriber};

#[test]
fn it_is_full_at_16_mib_and_has_room_again_once_read() {
    let (mut queue, receiver) = Queue::new();
    let mut fits = |size| queue.try_send((), size).is_ok();
    assert_eq!([(16 << 20) - 1, 1, 1, 0].map(&mut fits), [true, true, false, true]);
    receiver.recv().unwrap();
    assert!(fits(usize::MAX / 2) && !fits(1));
}

#[test]
fn a_flood_of_text_ends_in_one_warning() {
    let (mut subscriber, receiver) = Subscriber::new();
    let event = Event::Stderr { line: "x".repeat(8 << 20) };
    (0..4).for_each(|_| _ = subscriber.send_as(&event, |it| matches!(it, Event::Lagged)));
    assert!(receiver.try_iter().eq([false, false, true]));
}
