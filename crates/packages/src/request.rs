//! What a runner's command line asks for. Nothing here does I/O.

use std::ffi::OsString;

use toolbound_config::Launch;
use toolbound_os::{process, variable_in};
use toolbound_regate::{Ecosystem, Pin};

use crate::shim::behind_cmd;

/// Options by what becomes of them. One that takes a value ends in `=`.
struct Syntax {
    /// They do not change which code runs, or are read here.
    own: &'static str,
    /// The package manager gets them.
    passed: &'static str,
}

const NPM: Syntax = Syntax {
    own: "-y --yes -q --quiet -s --silent --loglevel= --no-fund --no-audit --no-update-notifier \
        --no-progress --prefer-online -p= --package=",
    passed: "--registry= --userconfig= --cache= --before= --offline --prefer-offline \
        --ignore-scripts --legacy-peer-deps",
};
const UV: Syntax = Syntax {
    own: "-q --quiet -v --verbose --no-progress --color= -n --no-cache --refresh --link-mode= \
        --refresh-package= --compile-bytecode --no-env-file --isolated --from= -w= --with= -p= \
        --python=",
    passed: "--system-certs --native-tls --no-config --config-file= --offline --no-index --index= \
        -i= --index-url= --default-index= --extra-index-url= -f= --find-links= --index-strategy= \
        --keyring-provider= --allow-insecure-host= --prerelease= --resolution= --exclude-newer= \
        --no-build --cache-dir= --managed-python --no-managed-python --no-python-downloads",
};
/// Every other option of `docker run` takes a value.
const DOCKER_SWITCHES: &str = "--detach --disable-content-trust --help --init --interactive \
    --no-healthcheck --oom-kill-disable --privileged --publish-all --quiet --read-only --rm \
    --sig-proxy --tty --use-api-socket";
const OTHER_RUNNERS: &[&str] = &[
    "npx",
    "uvx",
    "npm exec",
    "uv tool",
    "docker run",
    "bunx",
    "bun x",
    "pnpx",
    "pnpm dlx",
    "yarn dlx",
    "pipx run",
    "podman run",
];

/// A command that names a package in a registry, or an image.
#[derive(Clone, Debug)]
pub struct Request {
    pub(crate) launch: Launch,
    pub(crate) ecosystem: Ecosystem,
    /// As written, with the server's own first.
    pub(crate) packages: Vec<String>,
    /// For the package manager, each in one word.
    pub(crate) options: Vec<String>,
    /// The options that are read here, with their values.
    own: Vec<(String, String)>,
    /// The word after the options: a package or, if options name those, a program.
    pub(crate) target: String,
    /// The server's own arguments.
    pub(crate) args: Vec<OsString>,
}

impl Request {
    /// `None` for a command that fetches no code. The error says why one cannot be pinned.
    pub fn of(launch: &Launch) -> Option<Result<Self, String>> {
        let (program, args) = launch.command.split_first()?;
        let program = process::name(program);
        if cfg!(windows)
            && program == "cmd"
            && let Some(command) = behind_cmd(args)
        {
            let mut inner = launch.clone();
            inner.command = command;
            return Self::of(&inner);
        }
        let words: Vec<_> = launch.command.iter().map(|word| word.to_string_lossy()).collect();
        let mut words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
        *words.first_mut()? = &program;
        let read = |ecosystem, skipped| Some(Self::read(launch, &words, ecosystem, skipped));
        match words[..] {
            ["npx", ..] => read(Ecosystem::Npm, 1),
            ["npm", "exec" | "x", ..] => read(Ecosystem::Npm, 2),
            ["uvx", ..] => read(Ecosystem::Python, 1),
            ["uv", "tool", "run", ..] => read(Ecosystem::Python, 3),
            ["docker", "run", ..] => read(Ecosystem::Image, 2),
            ["docker", "container", "run", ..] => read(Ecosystem::Image, 3),
            _ => other_runner(&words).map(Err),
        }
    }

    fn read(
        launch: &Launch,
        words: &[&str],
        ecosystem: Ecosystem,
        skipped: usize,
    ) -> Result<Self, String> {
        let mut rest = words.iter().copied().skip(skipped);
        let (mut own, mut options, mut is_closed) = (Vec::new(), Vec::new(), false);
        let target = loop {
            let word = rest.next().ok_or("the command names no package")?;
            if word == "--" && !is_closed {
                is_closed = true;
                continue;
            } else if is_closed || !word.starts_with('-') {
                break word.to_owned();
            }
            let (name, given) = word.split_once('=').map_or((word, None), |(n, v)| (n, Some(v)));
            let unknown = || format!("the option {name} is not one that can be pinned");
            let (is_passed, has_value) = option(ecosystem, name).ok_or_else(unknown)?;
            let value = match given {
                Some(_) if !has_value && ecosystem != Ecosystem::Image => return Err(unknown()),
                None if has_value => Some(rest.next().ok_or(format!("{name} needs a value"))?),
                given => given,
            };
            match (is_passed, value) {
                (true, Some(value)) => options.push(format!("{name}={value}")),
                (true, None) => options.push(name.to_owned()),
                (false, _) => own.push((name.to_owned(), value.unwrap_or_default().to_owned())),
            }
        };
        let mut args =
            Vec::from_iter(launch.command.iter().skip(words.len() - rest.len()).cloned());
        if words.first() == Some(&"npm") && !is_closed {
            // Unlike npx, npm takes every option before `--` as its own.
            match args.iter().position(|arg| arg.as_encoded_bytes().starts_with(b"-")) {
                Some(at) if args.get(at).is_some_and(|arg| arg == "--") => drop(args.remove(at)),
                Some(_) => return Err("an option follows the package with no `--`".to_owned()),
                None => {}
            }
        }
        let (launch, packages) = (launch.clone(), Vec::new());
        let mut request = Self { launch, ecosystem, packages, options, own, target, args };
        let mut packages: Vec<_> = request.named_packages().map(str::to_owned).collect();
        if packages.is_empty() {
            packages.push(request.target.clone());
        }
        if ecosystem == Ecosystem::Python {
            packages.extend(request.values(&["-w", "--with"]).flat_map(requirements));
        }
        request.packages = packages;
        if !request.packages.iter().all(|spec| is_in_registry(ecosystem, spec)) {
            // The word is not quoted, since an address may hold a token.
            return Err("it names a path or an address, and not a package in a registry".into());
        }
        Ok(request)
    }

    /// The server's own package or image, without a version.
    pub fn name(&self) -> String {
        let name = split(self.ecosystem, self.main()).0;
        match self.ecosystem {
            Ecosystem::Python => python_name(name),
            _ => name.to_owned(),
        }
    }

    /// Whether it names an image, which its engine keeps and starts.
    pub fn is_image(&self) -> bool {
        self.ecosystem == Ecosystem::Image
    }

    /// What the command names, as written.
    pub fn requested(&self) -> &[String] {
        &self.packages
    }

    /// Whether `pin` was made for this, or for a command that differs only by naming its version.
    pub fn is_met_by(&self, pin: &Pin) -> bool {
        let (Some((now, others)), Some((then, others_then))) =
            (self.packages.split_first(), pin.requested().split_first())
        else {
            return false;
        };
        let (name, version) = split(self.ecosystem, now);
        let version = version.trim_start_matches(['@', '=']);
        let is_same_release = !self.is_image()
            && name == split(self.ecosystem, then).0
            && ["", "latest", &pin.main().version].contains(&version);
        pin.ecosystem() == self.ecosystem
            && pin.main().name == self.name()
            && others == others_then
            && (now == then || is_same_release)
    }

    pub(crate) fn main(&self) -> &str {
        self.packages.first().map_or("", String::as_str)
    }

    /// The packages that options name. If there are any, the target is a program.
    pub(crate) fn named_packages(&self) -> impl Iterator<Item = &str> {
        self.values(match self.ecosystem {
            Ecosystem::Npm => &["-p", "--package"],
            Ecosystem::Python => &["--from"],
            Ecosystem::Image => &[],
        })
    }

    pub(crate) fn values(&self, names: &'static [&str]) -> impl Iterator<Item = &str> {
        self.own.iter().filter(|(name, _)| names.contains(&&**name)).map(|(_, value)| &**value)
    }

    pub(crate) fn has(&self, names: &'static [&str]) -> bool {
        self.values(names).next().is_some()
    }

    pub(crate) fn variable(&self, name: &str) -> Option<OsString> {
        variable_in(&self.launch.env, name).map(Into::into).or_else(|| std::env::var_os(name))
    }

    /// The same variables and working directory, for another command.
    pub(crate) fn command(&self, words: impl IntoIterator<Item = impl Into<OsString>>) -> Launch {
        let mut launch = self.launch.clone();
        launch.command = words.into_iter().map(Into::into).collect();
        launch
    }
}

/// Whether the package manager gets the option, and whether it takes a value.
fn option(ecosystem: Ecosystem, name: &str) -> Option<(bool, bool)> {
    let syntax = match ecosystem {
        Ecosystem::Npm => NPM,
        Ecosystem::Python => UV,
        Ecosystem::Image if name.starts_with("--") => {
            return Some((name == "--platform", !DOCKER_SWITCHES.split(' ').any(|it| it == name)));
        }
        // In a bundle, what follows the first letter that takes a value is that value.
        Ecosystem::Image => {
            let rest = name.trim_start_matches(['-', 'd', 'i', 'P', 'q', 't']);
            return Some((false, rest.len() == 1));
        }
    };
    [(false, syntax.own), (true, syntax.passed)].into_iter().find_map(|(is_passed, list)| {
        let found = list.split(' ').find(|known| known.trim_end_matches('=') == name)?;
        Some((is_passed, found.ends_with('=')))
    })
}

/// A runner that is not read here, or one that another program starts.
fn other_runner(words: &[&str]) -> Option<String> {
    let names = words.iter().flat_map(|word| word.split_whitespace());
    let names: Vec<_> = names.map(process::name).collect();
    let is_used = |runner: &&&str| {
        let mut later = names.iter();
        runner.split(' ').all(|part| later.any(|name| name == part))
    };
    let runner = OTHER_RUNNERS.iter().find(is_used)?;
    Some(format!("`{runner}` fetches its code here in a way that cannot be pinned"))
}

/// `--with a,b>1,<2` is two requirements.
fn requirements(list: &str) -> Vec<String> {
    let mut found: Vec<String> = Vec::new();
    for part in list.split(',') {
        let goes_on = |last: &&mut String| {
            last.contains('[') != last.contains(']')
                || !part.trim_start().starts_with(char::is_alphanumeric)
        };
        match found.last_mut().filter(goes_on) {
            Some(last) => *last = format!("{last},{part}"),
            None => found.push(part.trim().to_owned()),
        }
    }
    found
}

/// A name, with any extras, and all that follows it.
pub(crate) fn split(ecosystem: Ecosystem, spec: &str) -> (&str, &str) {
    let end = match ecosystem {
        Ecosystem::Npm => spec.rfind('@').filter(|at| *at > 0),
        Ecosystem::Python => spec.find(['@', '=', '<', '>', '!', '~', ' ']),
        Ecosystem::Image => {
            let tagged = spec.split('@').next().unwrap_or(spec);
            // A colon before the last slash is a registry's port.
            tagged.rfind(':').filter(|at| Some(*at) > tagged.rfind('/')).or(Some(tagged.len()))
        }
    };
    end.and_then(|end| spec.split_at_checked(end)).unwrap_or((spec, ""))
}

/// As an index spells it, without extras.
pub(crate) fn python_name(name: &str) -> String {
    let parts = name.split('[').next().unwrap_or(name).split(['-', '_', '.']);
    Vec::from_iter(parts.filter(|part| !part.is_empty())).join("-").to_ascii_lowercase()
}

fn is_in_registry(ecosystem: Ecosystem, spec: &str) -> bool {
    let (name, version) = split(ecosystem, spec);
    let is_made_of = |text: &str, marks: &str| {
        text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
    };
    let is_archive = [".tgz", ".tar", ".gz", ".whl", ".zip"].iter().any(|it| spec.ends_with(it));
    let (name, name_marks, version_marks) = match (ecosystem, name.strip_prefix('@')) {
        (Ecosystem::Npm, Some(scoped)) => (&*scoped.replacen('/', "", 1), "-_.", "@.+-_^~<>=*| "),
        (Ecosystem::Npm, None) => (name, "-_.", "@.+-_^~<>=*| "),
        (Ecosystem::Python, _) => (name, "-_.[],", "@.+-_~<>=!*, "),
        (Ecosystem::Image, _) => (name, "-_./:", "@:.-_"),
    };
    name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && is_made_of(name, name_marks)
        && is_made_of(version, version_marks)
        && !version.starts_with("@.")
        && !is_archive
}
