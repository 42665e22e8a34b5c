//! Why a call was not admitted.

use std::fmt;

use crate::call::{MAX_ARGUMENTS, MAX_KEY_BYTES};
use crate::constraint::Miss;
use crate::error::Quoted;
use crate::kinds::ArgumentKind;
use crate::reading::{Reading, Unreadable};

/// Why a call is outside a chain, a bound or a local bound. It holds no argument's value.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Refusal(Box<RefusedCall>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct RefusedCall {
    tool: String,
    hop: Option<(usize, String)>,
    cause: Cause,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Cause {
    BadArguments,
    EmptyChain,
    OverBudget,
    /// With the tools that do have one.
    NoRule(Option<String>),
    /// This rule matches, but has terms that the caller cannot meet.
    Terms(usize),
    Rule(Nearest),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Nearest {
    pub(crate) rule: usize,
    pub(crate) argument: String,
    pub(crate) miss: Miss,
    pub(crate) lifted_by: Option<ArgumentKind>,
    pub(crate) admitted: Option<String>,
}

impl Refusal {
    #[cold]
    pub(crate) fn new(tool: &str, cause: Cause) -> Self {
        Self(Box::new(RefusedCall { tool: tool.to_owned(), hop: None, cause }))
    }

    #[cold]
    pub(crate) fn at(mut self, hop: usize, component: &str) -> Self {
        self.0.hop = Some((hop, component.to_owned()));
        self
    }

    /// A stable code, such as `bounds.argument-outside`.
    pub fn code(&self) -> &'static str {
        match &self.0.cause {
            Cause::BadArguments => "bounds.bad-arguments",
            Cause::EmptyChain => "bounds.empty-chain",
            Cause::NoRule(_) => "bounds.tool-not-conferred",
            Cause::Terms(_) => "bounds.terms-unchecked",
            Cause::OverBudget => "bounds.over-budget",
            Cause::Rule(nearest) => match nearest.miss {
                Miss::Missing => "bounds.argument-missing",
                Miss::Ambiguous => "bounds.argument-ambiguous",
                Miss::Present => "bounds.argument-forbidden",
                Miss::Unnamed => "bounds.argument-unnamed",
                Miss::NotString
                | Miss::NotArray
                | Miss::NotNumber
                | Miss::NotScalar
                | Miss::Reparsed
                | Miss::OtherType => "bounds.argument-type",
                Miss::Outside(..) | Miss::LeadsOut | Miss::LeadsIn | Miss::Unanchored => {
                    "bounds.argument-outside"
                }
                Miss::Unreadable(..) | Miss::Unresolved => "bounds.argument-unreadable",
                Miss::Spent => "bounds.over-budget",
            },
        }
    }

    /// The first hop that refused, counted from 0. `None` if it was a local or lone bound.
    pub fn hop(&self) -> Option<usize> {
        self.0.hop.as_ref().map(|(at, _)| *at)
    }

    /// That hop's component, which is untrusted text.
    pub fn component(&self) -> Option<&str> {
        self.0.hop.as_ref().map(|(_, component)| &**component)
    }

    /// The rule that came nearest to matching, counted from 0 in its bound.
    pub fn rule(&self) -> Option<usize> {
        match self.0.cause {
            Cause::Terms(rule) => Some(rule),
            _ => self.nearest().map(|nearest| nearest.rule),
        }
    }

    /// The name of the argument on which that rule failed.
    pub fn argument(&self) -> Option<&str> {
        self.nearest().map(|nearest| &*nearest.argument)
    }

    /// Whether that rule admits the call but for arguments that it does not name, such as that one.
    pub fn is_unnamed(&self) -> bool {
        self.nearest().is_some_and(|nearest| nearest.miss == Miss::Unnamed)
    }

    /// The first reading of that argument that failed.
    pub fn reading(&self) -> Option<Reading> {
        match self.nearest()?.miss {
            Miss::Unreadable(Unreadable::Windows(_), _) => Some(Reading::WindowsPath),
            Miss::Outside(_, Some(slot)) | Miss::Unreadable(_, slot) => Some(slot.reading()),
            Miss::LeadsOut | Miss::LeadsIn | Miss::Unresolved => Some(Reading::ResolvedPath),
            _ => None,
        }
    }

    /// For an undeclared argument, a kind under which it would satisfy that rule. Declaring it is
    /// right only if the server does read the argument that way. It is never `text` for a path.
    pub fn lifted_by(&self) -> Option<ArgumentKind> {
        self.nearest()?.lifted_by
    }

    /// What would be admitted: that argument's constraint as JSON, the arguments that the rule
    /// takes, or the tools that have a rule. It is printable ASCII, cut short past 256 bytes.
    pub fn admitted(&self) -> Option<&str> {
        match &self.0.cause {
            Cause::NoRule(tools) => tools.as_deref(),
            _ => self.nearest()?.admitted.as_deref(),
        }
    }

    fn nearest(&self) -> Option<&Nearest> {
        match &self.0.cause {
            Cause::Rule(nearest) => Some(nearest),
            _ => None,
        }
    }
}

impl std::error::Error for Refusal {}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let tool = Quoted(&self.0.tool);
        let bound = match &self.0.hop {
            Some((at, component)) => format!("the bound of hop {at} ({})", Quoted(component)),
            None => "the bound".to_owned(),
        };
        match &self.0.cause {
            Cause::BadArguments => {
                write!(
                    f,
                    "the arguments of {tool} must be an object of at most {MAX_ARGUMENTS} well-formed keys, of {MAX_KEY_BYTES} bytes in all"
                )
            }
            Cause::EmptyChain => write!(f, "the chain has no hops, so it does not confer {tool}"),
            Cause::NoRule(None) => write!(f, "{bound} has no rule for {tool}"),
            Cause::NoRule(Some(tools)) => {
                write!(f, "{bound} has no rule for {tool}, only for {tools}")
            }
            Cause::Terms(rule) => write!(
                f,
                "{bound} admits this call to {tool} only by rule {rule}, whose `from`, `max_calls` or `approval` cannot be checked here"
            ),
            Cause::OverBudget => write!(
                f,
                "checking {tool} against {bound} passed the limit `admit_steps` or `reading_bytes`"
            ),
            Cause::Rule(nearest) => write!(f, "this call to {tool} is outside {bound}: {nearest}"),
        }
    }
}

impl fmt::Display for Nearest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "in rule {}, argument {} ", self.rule, Quoted(&self.argument))?;
        match self.miss {
            Miss::Missing => f.write_str("is required"),
            Miss::Ambiguous => {
                f.write_str("could be confused with a key that differs only by case")
            }
            Miss::Present => f.write_str("must be left out"),
            Miss::Unnamed => f.write_str("must be left out, since the rule does not name it"),
            Miss::LeadsOut => f.write_str("leads out through a symbolic link"),
            Miss::Unresolved => f.write_str("has symbolic links that cannot be resolved"),
            Miss::NotString => f.write_str("must be a string"),
            Miss::NotArray => f.write_str("must be an array"),
            Miss::NotNumber => f.write_str("must be a number"),
            Miss::NotScalar => f.write_str("must be a short string or a number, for `from`"),
            Miss::OtherType => f.write_str("must have the type of what its `not` names"),
            Miss::Reparsed => f.write_str(
                "is a string that a server may parse as a JSON array, object or null (if this one does not, declare its kind as `text`)",
            ),
            Miss::Unanchored => {
                f.write_str("must be absolute, in the same way as what its `not` names")
            }
            Miss::LeadsIn => {
                f.write_str("is what its `not` names, once symbolic links are resolved")
            }
            Miss::Spent => f.write_str("is too costly to check"),
            Miss::Outside(operator, Some(slot)) if !slot.is_text() => {
                write!(f, "does not satisfy `{operator}` under the {} reading", slot.reading())
            }
            Miss::Outside(operator, _) => write!(f, "does not satisfy `{operator}`"),
            Miss::Unreadable(why @ (Unreadable::MixedSeparators | Unreadable::LaxDots), _) => {
                write!(f, "can be resolved in too many ways, as {why}")
            }
            Miss::Unreadable(Unreadable::Windows(why), _) => {
                write!(f, "has no single meaning on Windows, as {why}")
            }
            Miss::Unreadable(why, slot) => write!(f, "has no {} reading, as {why}", slot.reading()),
        }?;
        match (&self.admitted, self.miss) {
            (Some(names), Miss::Unnamed) => write!(f, "; the rule takes {names}")?,
            (Some(constraint), _) => write!(f, "; the rule admits {constraint}")?,
            (None, _) => {}
        }
        let Some(kind) = self.lifted_by else { return Ok(()) };
        let what = match kind {
            ArgumentKind::Text => "free text, never a path or a URL",
            ArgumentKind::Path => "a path",
            ArgumentKind::WindowsPath => "a Windows path",
            ArgumentKind::Uri => "a URL",
        };
        let kind = kind.as_str();
        write!(
            f,
            "; if the server takes it as {what}, the operator can declare its kind as `{kind}`"
        )
    }
}
