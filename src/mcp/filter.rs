//! Tools that a client neither lists nor calls.

use super::{Builder, Client, Mcp, Tool};
use crate::error::{ErrorKind, Fault};
use crate::wire::Request;
use crate::wire::json::text_param;

pub(super) type ToolFilter = Box<dyn Fn(&str) -> bool + Send + Sync>;

impl Builder {
    /// Hides each tool for whose name `keep` is false. It is left out of
    /// [`list_tools`](Client::list_tools), and a call of it is `NotSent`, even as a raw request.
    /// A tool must pass every filter that is added.
    ///
    /// ```
    /// use steadfast::{Delivery, Process, mcp};
    ///
    /// let client = mcp::Client::builder(Process::new("mcp-server-git"))
    ///     .filter_tools(|name| name != "git_reset")
    ///     .build();
    /// assert_eq!(client.call_tool("git_reset", ()).unwrap_err().delivery(), Delivery::NotSent);
    /// ```
    pub fn filter_tools(mut self, keep: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.protocol.tool_filters.push(Box::new(keep));
        self
    }
}

impl Client {
    /// Whether a [filter](Builder::filter_tools) hides this tool. This starts nothing.
    pub fn hides_tool(&self, name: &str) -> bool {
        self.protocol().hides(name)
    }
}

impl Mcp {
    #[cfg(all(unix, feature = "daemon"))]
    pub(crate) fn has_filter_function(&self) -> bool {
        self.tool_filters.len() > usize::from(self.file_filter.is_some())
    }

    fn hides(&self, name: &str) -> bool {
        !self.tool_filters.iter().all(|keep| keep(name))
    }

    pub(super) fn visible(&self, tools: &[Tool]) -> Vec<Tool> {
        tools.iter().filter(|tool| !self.hides(&tool.name)).cloned().collect()
    }

    pub(crate) fn refuse_hidden(&self, request: &Request) -> Result<(), Fault> {
        let is_filtered = !self.tool_filters.is_empty() && request.method() == "tools/call";
        // A name that is no string is refused too, since a server might coerce it to a hidden one.
        if is_filtered && text_param(request, "name").is_none_or(|name| self.hides(&name)) {
            return Err(Fault::new(ErrorKind::InvalidRequest, "a tool filter hides this tool"));
        }
        Ok(())
    }
}
