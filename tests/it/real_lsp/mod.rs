//! Real language servers, as `tests/servers/install-lsp` pins them.

mod client;
mod defaults;
mod languages;
mod outside;
#[cfg(feature = "cli")]
mod sdk;
mod servers;
mod unindexed;
mod whole;

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use steadfast::lsp::{
    Call, CalleesRequest, CallersRequest, DiagnosticsRequest, FindReferencesRequest, FormatRequest,
    GotoDefinitionRequest, HoverRequest, Pool, Position, PrepareRenameRequest, RenameRequest,
    Severity, SymbolsRequest,
};

use crate::lsp::project::{Project, kill, workspaces};

fn installed() -> PathBuf {
    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/servers");
    let path = env::var_os("STEADFAST_SERVERS").map_or(default, PathBuf::from).join("lsp");
    assert!(path.exists(), "{} is missing: run tests/servers/install-lsp", path.display());
    std::path::absolute(path).unwrap()
}

fn search_path() -> OsString {
    let usual = env::var_os("PATH").unwrap();
    env::join_paths([installed().join("bin")].into_iter().chain(env::split_paths(&usual))).unwrap()
}

fn pool(project: &Project) -> Pool {
    let builder = project.builder().timeout(Duration::from_secs(600)).env("PATH", search_path());
    let builder = builder.env("GOPROXY", "off");
    builder.env("RUST_SRC_PATH", "/usr/lib/rustlib/src/rust/library").build()
}

/// A project in which `greet` is a function, and nothing else has that word in it.
struct Sample {
    project: Project,
    /// The files that mention `greet`. The last only calls it.
    users: Vec<&'static str>,
    /// The file where `goto_definition` lands, on the last `greet` in it.
    home: &'static str,
    /// A file with one error, on line 2, and a text for it that has none.
    broken: (&'static str, &'static str),
    /// A file, and how it looks once formatted.
    messy: (&'static str, &'static str),
    /// A line with one more call, for the end of a file that has one.
    call: &'static str,
    /// The same with a function `outer`, which makes the call.
    function: &'static str,
    /// A name under which a new file joins the project without being listed anywhere.
    new_file: Option<&'static str>,
}

impl Sample {
    fn pool(&self) -> Pool {
        pool(&self.project)
    }

    /// Runs `check` as the first query of a new pool, and again as the first after a SIGKILL.
    fn cold_and_killed(&self, mut check: impl FnMut(&Pool)) {
        let pool = self.pool();
        check(&pool);
        let epoch = workspaces(&pool)[0].epoch;
        kill(&pool);
        check(&pool);
        assert_eq!(workspaces(&pool)[0].epoch, epoch + 1);
    }

    fn caller(&self) -> &'static str {
        self.users.last().unwrap()
    }

    fn assert_references(&self, pool: &Pool) {
        let found =
            pool.call(&FindReferencesRequest::new(self.project.at(self.home, "greet"))).unwrap();
        let expected = self.project.occurrences(&self.users, "greet");
        assert_eq!(self.project.places(&found.items), expected);
    }

    fn errors(&self, pool: &Pool, path: &str) -> Vec<(String, u32)> {
        let found = pool.call(&DiagnosticsRequest::new(path).severity(Severity::Error)).unwrap();
        let places = self.project.places(found.items.iter().map(|it| &it.location));
        let mut lines: Vec<_> = places.into_iter().map(|(file, line, _)| (file, line)).collect();
        lines.dedup();
        lines
    }

    fn references(self) {
        self.cold_and_killed(|pool| self.assert_references(pool));
    }

    fn definition(self) {
        let project = &self.project;
        self.cold_and_killed(|pool| {
            let found =
                pool.call(&GotoDefinitionRequest::new(project.at(self.caller(), "greet"))).unwrap();
            let expected = project.occurrences(&[self.home], "greet").pop().unwrap();
            assert_eq!(project.places(&found.items), [expected]);
        });
    }

    fn document_symbols(self) {
        self.cold_and_killed(|pool| {
            let found =
                pool.call(&SymbolsRequest::document(self.home).query("GREET")).unwrap().items;
            let names: Vec<_> = found.iter().map(|it| (&*it.name, &*it.kind)).collect();
            assert_eq!(names, [("greet", "function")]);
            let expected = self.project.occurrences(&[self.home], "greet");
            assert_eq!(self.project.places([&found[0].location]), expected);
        });
    }

    fn workspace_symbols(self) {
        self.cold_and_killed(|pool| {
            // The file that names the workspace does not import the one that has this.
            let found = pool.call(&SymbolsRequest::workspace(self.home, "faraway")).unwrap().items;
            let name = |it: &steadfast::lsp::Symbol| self.project.name(&it.location.file_path);
            assert_eq!((&*found[0].name, &*name(&found[0])), ("faraway", self.caller()));
        });
    }

    fn by_name(self) {
        let (project, pool, at) = (&self.project, self.pool(), Position::named(self.home, "greet"));
        let hover = pool.call(&HoverRequest::new(at.clone())).unwrap().items;
        assert!(hover[0].text.contains("greet"), "{hover:?}");
        let found = pool.call(&GotoDefinitionRequest::new(at).include_body(true)).unwrap().items;
        let body =
            found.iter().find(|it| project.name(&it.file_path) == self.home).unwrap().body.as_ref();
        assert!(
            project.read(self.home).ends_with(&format!("{}\n", body.unwrap().text)),
            "{body:?}"
        );
        // What a search finds is a place that the next tool can use.
        let symbol = &pool.call(&SymbolsRequest::workspace(".", "greet")).unwrap().items[0];
        let uses = pool.call(&FindReferencesRequest::new((&symbol.location).into())).unwrap();
        assert_eq!(project.places(&uses.items), project.occurrences(&self.users, "greet"));
    }

    fn calls(self) {
        let (project, pool) = (&self.project, self.pool());
        let caller = self.caller();
        project.write(caller, project.read(caller) + self.function);
        let sites = |calls: Vec<Call>| {
            let site =
                |it: &Call| (project.places([&it.location]).remove(0), it.function.name.clone());
            calls.iter().map(site).collect::<Vec<_>>()
        };
        let site = project.occurrences(&[caller], "greet").pop().unwrap();
        let callers = sites(
            pool.call(&CallersRequest::new(Position::named(self.home, "greet"))).unwrap().items,
        );
        assert!(
            callers.len() == 3 && callers.contains(&(site.clone(), "outer".to_owned())),
            "{callers:?}"
        );
        let callees = pool.call(&CalleesRequest::new(Position::named(caller, "outer"))).unwrap();
        assert_eq!(sites(callees.items), [(site, "greet".to_owned())]);
    }

    fn prepare_rename(self) {
        let project = &self.project;
        self.cold_and_killed(|pool| {
            let found =
                pool.call(&PrepareRenameRequest::new(project.at(self.caller(), "greet"))).unwrap();
            let expected = project.occurrences(&[self.caller()], "greet").pop().unwrap();
            assert_eq!(project.places(found.items.iter().map(|it| &it.location)), [expected]);
            assert_eq!(found.items[0].name, "greet");
        });
    }

    fn rename(self) {
        let project = &self.project;
        let mut names = ["greet", "welcome", "hail"].windows(2);
        self.cold_and_killed(|pool| {
            let &[old, new] = names.next().unwrap() else { unreachable!() };
            let read = || self.users.iter().map(|file| project.read(file));
            let expected: Vec<_> = read().map(|text| text.replace(old, new)).collect();
            let edited = pool.call(&RenameRequest::new(project.at(self.home, old), new)).unwrap();
            assert_eq!(read().collect::<Vec<_>>(), expected);
            assert_eq!((edited.applied, edited.files.len()), (true, self.users.len()));
        });
    }

    fn format(self) {
        let (file, tidy) = self.messy;
        let messy = self.project.read(file);
        self.cold_and_killed(|pool| {
            self.project.write(file, &messy);
            assert!(pool.call(&FormatRequest::new(file)).unwrap().applied);
            assert_eq!(self.project.read(file), tidy);
            assert!(!pool.call(&FormatRequest::new(file)).unwrap().applied);
        });
    }

    fn diagnostics(self) {
        let ((file, fixed), project) = (self.broken, &self.project);
        let broken = project.read(file);
        self.cold_and_killed(|pool| {
            assert_eq!(self.errors(pool, file), [(file.to_owned(), 2)]);
            project.write(file, fixed);
            assert_eq!(self.errors(pool, file), []);
            project.write(file, format!("{fixed}\n"));
            assert_eq!(self.errors(pool, "."), []);
            project.write(file, format!("\n{broken}"));
            assert_eq!(self.errors(pool, "."), [(file.to_owned(), 3)]);
            project.write(file, &broken);
        });
    }

    fn changes_on_disk(mut self) {
        let (pool, caller) = (self.pool(), self.caller());
        self.assert_references(&pool);
        // The server has never had this file open.
        self.project.write(caller, self.project.read(caller) + self.call);
        self.assert_references(&pool);
        if let Some(new) = self.new_file {
            self.project.write(new, self.project.read(caller));
            self.users.push(new);
            self.assert_references(&pool);
            std::fs::remove_file(self.project.root.join(new)).unwrap();
            self.users.pop();
            self.assert_references(&pool);
        }
        // An untouched file breaks when what it uses is gone.
        assert_eq!(self.errors(&pool, caller), []);
        for other in self.users.iter().filter(|file| **file != caller) {
            self.project.write(other, self.project.read(other).replace("greet", "gone"));
        }
        assert_ne!(self.errors(&pool, caller), []);
        assert_eq!(workspaces(&pool)[0].epoch, 1);
    }
}
