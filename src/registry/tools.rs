//! The tools of all servers as one list, and calls by the names in it.

use std::sync::Arc;

use serde::Serialize;

use super::Registry;
use super::slot::Slot;
use super::table::{SEPARATOR, ServerTable};
use crate::client::{CallHandle, CallOptions};
use crate::error::{Delivery, Error, ErrorKind, Fault};
use crate::mcp::{self, Tool, ToolResult};
use crate::sync::threads;

/// The tools that servers offer, and what went wrong with the others.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Listing {
    /// Each is named `server__tool`. Its [`raw`](Tool::raw) text still has the server's own name.
    pub tools: Vec<Tool>,
    /// The name of each server whose tools are missing, with the cause. A disabled one is no error.
    pub errors: Vec<(String, Error)>,
}

impl Registry {
    /// Starts and lists all enabled servers at the same time. The result is in the file's order.
    pub fn list_tools(&self) -> Listing {
        self.list_tools_with(&CallOptions::new())
    }

    /// Like [`list_tools`](Self::list_tools), with options for each server's call.
    pub fn list_tools_with(&self, options: &CallOptions) -> Listing {
        self.list_tools_each(options, |_| {})
    }

    /// Also gives `on_each` each server's part as soon as it is known, on that server's thread.
    /// Use it to go on without waiting for a server that hangs.
    pub fn list_tools_each(
        &self,
        options: &CallOptions,
        on_each: impl Fn(&Listing) + Sync,
    ) -> Listing {
        let table = self.table();
        let enabled: Vec<_> = table.slots.iter().filter(|slot| slot.is_enabled()).collect();
        let parts = threads::each("registry", &enabled, |slot| {
            let part = list(&table, slot, options);
            on_each(&part);
            (part.tools, part.errors)
        });
        let (tools, errors): (Vec<_>, Vec<_>) = parts.into_iter().unzip();
        Listing { tools: tools.into_iter().flatten().collect(), errors: errors.concat() }
    }

    /// Splits `server__tool` into the server's client and its own name for the tool.
    pub fn route<'a>(&self, name: &'a str) -> Result<(mcp::Client, &'a str), Error> {
        let table = self.table();
        let (slot, tool) = table.route(name)?;
        Ok((slot.client()?.clone(), tool))
    }

    /// Calls `server__tool`, starting only that server.
    pub fn call_tool(&self, name: &str, arguments: impl Serialize) -> Result<ToolResult, Error> {
        self.call_tool_with(name, arguments, &CallOptions::new())
    }

    /// Starts a call of `server__tool` without blocking. See [`Client::spawn`](crate::Client::spawn).
    /// The call stays with the server that has this name now.
    pub fn spawn_tool(
        &self,
        name: &str,
        arguments: impl Serialize,
        options: &CallOptions,
    ) -> CallHandle<ToolResult> {
        let table = self.table();
        let spawned = table.route(name).and_then(|(slot, tool)| {
            let (handle, slot) =
                (slot.client()?.spawn_tool(tool, arguments, options), Arc::downgrade(slot));
            handle.on_done(move |outcome| {
                if let (Err(error), Some(slot)) = (outcome, slot.upgrade()) {
                    slot.note(error);
                }
            });
            Ok(handle)
        });
        spawned.unwrap_or_else(CallHandle::failed)
    }

    /// Like [`call_tool`](Self::call_tool), with options. If a reload moves the call to another
    /// server, its timeout still counts from now.
    pub fn call_tool_with(
        &self,
        name: &str,
        arguments: impl Serialize,
        options: &CallOptions,
    ) -> Result<ToolResult, Error> {
        let options = options.for_steps();
        loop {
            let table = self.table();
            let (slot, tool) = table.route(name)?;
            match slot.call(|client| client.call_tool_with(tool, &arguments, &options)) {
                // A reload retired the server before the call left, so its successor may take it.
                Err(error)
                    if (error.kind(), error.delivery())
                        == (ErrorKind::ShutDown, Delivery::NotSent)
                        && !self.table().has_client_of(slot) => {}
                outcome => return outcome,
            }
        }
    }
}

fn list(table: &ServerTable, slot: &Arc<Slot>, options: &CallOptions) -> Listing {
    let server = slot.name();
    let tools = match slot.call(|client| client.list_tools_with(options)) {
        Ok(tools) => tools,
        Err(error) => return Listing { tools: Vec::new(), errors: vec![(server.into(), error)] },
    };
    let renamed = tools.into_iter().map(|mut tool| {
        tool.name = format!("{server}{SEPARATOR}{}", tool.name);
        tool
    });
    let (tools, shadowed): (Vec<_>, Vec<_>) = renamed
        .partition(|tool| table.route(&tool.name).is_ok_and(|(to, _)| Arc::ptr_eq(to, slot)));
    let clash = shadowed.first().map(|tool| {
        let message = format!(
            "{} of its tools are left out, since names such as {:?} lead to another server: \
             rename one of the two",
            shadowed.len(),
            tool.name
        );
        let fault = Fault::new(ErrorKind::InvalidReply, message);
        (server.into(), Error::new(server, "tools/list", Delivery::Answered, fault))
    });
    Listing { tools, errors: clash.into_iter().collect() }
}
