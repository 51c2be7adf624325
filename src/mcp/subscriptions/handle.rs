//! Subscriptions as the user holds them. The [`Subscriber`] keeps them alive.

use std::fmt;

use super::{Subscriber, require};
use crate::client::{CallOptions, PinGuard};
use crate::error::Error;
use crate::mcp::Client;

/// Something on a server that can change. As text, it is the list's name or the resource's URI.
///
/// ```
/// use steadfast::mcp::Topic;
///
/// assert_eq!(Topic::Tools.to_string(), "tools");
/// assert_eq!(Topic::resource("file:///notes.txt").to_string(), "file:///notes.txt");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Topic {
    /// The list of tools.
    Tools,
    /// The list of prompts.
    Prompts,
    /// The lists of resources and of their templates.
    Resources,
    /// What the resource with this URI holds.
    Resource(String),
}

impl Topic {
    /// The topic of one resource.
    pub fn resource(uri: impl Into<String>) -> Self {
        Self::Resource(uri.into())
    }

    pub(in crate::mcp) fn capability(&self) -> &'static str {
        match self {
            Self::Tools => "tools",
            Self::Prompts => "prompts",
            Self::Resources | Self::Resource(_) => "resources",
        }
    }
}

impl fmt::Display for Topic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Resource(uri) => uri,
            list => list.capability(),
        })
    }
}

/// Keeps changes to a [`Topic`] coming, and its server up, until it is dropped.
///
/// It is restored on every new server, and when its stream breaks. Each time,
/// [`Event::UpdatesMissed`](crate::Event::UpdatesMissed) says so. Dropping it does not block.
#[must_use = "the subscription ends when this is dropped"]
pub struct Subscription {
    subscriber: Subscriber,
    topic: Topic,
    _pin: PinGuard,
}

impl Subscription {
    /// What it is a subscription to.
    pub fn topic(&self) -> &Topic {
        &self.topic
    }

    /// Whether a server is running and has accepted it.
    pub fn is_live(&self) -> bool {
        self.subscriber.is_live(&self.topic)
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.subscriber.release(&self.topic);
    }
}

impl fmt::Debug for Subscription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subscription").field("topic", &self.topic).finish_non_exhaustive()
    }
}

impl Client {
    /// Subscribes, and returns once the server has accepted. Changes come as [events](Self::events).
    ///
    /// ```
    /// # mod sample { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/in_memory/server.rs")); }
    /// # let client = steadfast::mcp::Client::builder(sample::InMemory).build();
    /// use steadfast::Event;
    /// use steadfast::mcp::{Notification, Topic};
    ///
    /// let events = client.events();
    /// let _subscription = client.subscribe(Topic::resource("file:///notes.txt"))?;
    /// # let mut reads = 0;
    /// for event in events {
    ///     let change = Notification::from_event(&event);
    ///     if matches!(change, Some(Notification::Changed(Topic::Resource(_))))
    ///         || matches!(event, Event::UpdatesMissed { .. } | Event::Lagged)
    ///     {
    ///         println!("{}", client.read_resource("file:///notes.txt")?.text());
    ///         # reads += 1;
    ///         # client.shutdown();
    ///     }
    /// }
    /// # assert_eq!(reads, 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn subscribe(&self, topic: Topic) -> Result<Subscription, Error> {
        self.subscribe_with(topic, &CallOptions::new())
    }

    /// Like [`subscribe`](Self::subscribe), with options.
    #[inline]
    pub fn subscribe_with(
        &self,
        topic: Topic,
        options: &CallOptions,
    ) -> Result<Subscription, Error> {
        let mcp = self.protocol();
        self.run("subscribe", options, |attempt| {
            require(&*mcp.server()?, &topic)?;
            // A failed attempt drops this, so a subscription that never worked is not restored.
            let (subscriber, _pin) = (mcp.subscriber.clone(), self.pin());
            subscriber.hold(&topic);
            let subscription = Subscription { subscriber, topic: topic.clone(), _pin };
            mcp.subscriber.establish(attempt, &topic)?;
            Ok(subscription)
        })
    }
}
