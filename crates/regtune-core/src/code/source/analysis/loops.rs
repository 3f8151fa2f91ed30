//! Loops that count, and the jumps that leave a statement.

use super::{Analysis, VariableId};
use crate::code::source::{Definition, Node, NodeKind, Role, SourceFile};
use std::iter;
use std::ops::Range;

/// Signs that bind no tighter than `<`, so a bound that has one is not all that the counter is compared with.
const LOOSE_SIGNS: [&str; 10] = ["<", ">", "==", "!=", "&", "|", "^", "?", ",", "="];

/// `for (int k = start; k < bound; update)`, whose body leaves the counter alone.
pub struct ForLoop<'a> {
    pub node: Node<'a>,
    pub body: Node<'a>,
    pub counter: VariableId,
    /// All before the first semicolon.
    pub opening: Range<usize>,
    pub start: Range<usize>,
    pub bound: Range<usize>,
    pub update: Range<usize>,
    pub counts_by_one: bool,
}

impl Node<'_> {
    pub fn is_loop(self) -> bool {
        matches!(self.kind(), NodeKind::For | NodeKind::While | NodeKind::Do)
    }
}

impl<'a> Analysis<'a> {
    /// The three parts in the parentheses of a `for`. None for one over a range.
    pub(super) fn header_parts(&self, node: Node) -> Option<[Range<usize>; 3]> {
        let (start, end) = (node.tokens().start + 2, self.file.partner(node.tokens().start + 1)?);
        let semicolons = self.file.outside_brackets(start..end).filter(|&at| self.file.word(at) == ";");
        let [first, second] = <[usize; 2]>::try_from(Vec::from_iter(semicolons)).ok()?;
        Some([start..first, first + 1..second, second + 1..end])
    }

    pub fn for_loop(&self, node: Node<'a>) -> Option<ForLoop<'a>> {
        let file = self.file;
        let [opening, condition, update] =
            self.header_parts(node).filter(|_| node.kind() == NodeKind::For)?;
        let (counter, body) = (self.counter_set_by(node)?, node.child(Role::Body)?);
        let start = opening.clone().find(|&at| file.word(at) == "=")? + 1..opening.end;
        let bound = condition.start + 2..condition.end;
        let is_loose = |tokens: &Range<usize>| {
            file.outside_brackets(tokens.clone()).any(|at| LOOSE_SIGNS.contains(&file.word(at)))
        };
        let is_plain = |tokens: &Range<usize>| {
            let conduct = self.conduct_of(tokens.clone());
            !tokens.is_empty()
                && !is_loose(tokens)
                && !conduct.has_effects()
                && conduct.changed.is_empty()
                && !conduct.mentioned.contains(&counter)
        };
        let (name, steps) = (self.name_of(counter), Vec::from_iter(file.words(update.clone())));
        let counts_by_one = [&[name, "++"][..], &["++", name], &[name, "+=", "1"]].contains(&&steps[..]);
        let is_counted = self.variable_at(condition.start) == Some(counter)
            && file.word(condition.start + 1) == "<"
            && is_plain(&start)
            && is_plain(&bound)
            && !self[counter].escapes
            && self[counter].pointer_depth == 0
            && !self.conduct(body).changed.contains(&counter);
        is_counted.then_some(ForLoop { node, body, counter, opening, start, bound, update, counts_by_one })
    }

    /// The one variable that the first part of a `for` sets.
    fn counter_set_by(&self, node: Node) -> Option<VariableId> {
        let [opening, ..] = self.header_parts(node).filter(|_| node.kind() == NodeKind::For)?;
        let sign = opening.clone().find(|&at| self.file.word(at) == "=")?;
        let counter = self.variable_at(sign - 1)?;
        let is_whole = sign - 1 == opening.start || self[counter].name == sign - 1;
        let is_alone = self.file.split_at_commas(opening.clone(), false).len() == 1;
        let reads_itself = (sign..opening.end).any(|at| self.variable_at(at) == Some(counter));
        (is_whole && is_alone && !reads_itself).then_some(counter)
    }

    /// Whether it is used only in `for` loops that set it first, so that nothing reads what one leaves in it.
    pub fn is_only_a_counter(&self, variable: VariableId) -> bool {
        let setters = self.root.subtree().filter(|&node| self.counter_set_by(node) == Some(variable));
        let loops: Vec<Range<usize>> = setters.map(Node::tokens).collect();
        let is_in_one = |token: usize| loops.iter().filter(|own| own.contains(&token)).count() == 1;
        !self[variable].escapes && self.mentions(variable).all(is_in_one)
    }

    /// Whether `tokens` neither read what was in it before them, nor leave anything in it that is read.
    pub fn is_set_before_use(&self, variable: VariableId, tokens: Range<usize>) -> bool {
        let setters = self.root.subtree().filter(|&node| self.counter_set_by(node) == Some(variable));
        let is_around = |own: &Range<usize>| own.start < tokens.start && tokens.end <= own.end;
        if self.is_only_a_counter(variable) && !setters.map(Node::tokens).any(|own| is_around(&own)) {
            return true;
        }
        // It could as well be declared by the statement that first sets it.
        let mentions: Vec<usize> = self.mentions(variable).collect();
        let Some(&first) = mentions.first().filter(|&&at| self.file.word(at + 1) == "=") else {
            return false;
        };
        let is_statement =
            |node: &Node| node.kind() == NodeKind::ExpressionStatement && node.tokens().start == first;
        let statement = self.root.subtree().find(is_statement);
        statement.zip(statement.and_then(Node::parent)).is_some_and(|(statement, block)| {
            let scope = statement.tokens().end..block.tokens().end.min(tokens.end);
            tokens.contains(&first)
                && block.kind() == NodeKind::Block
                && !self[variable].escapes
                && mentions[1..].iter().all(|at| scope.contains(at))
        })
    }

    /// The `return`s in a statement, and the `break`s and `continue`s that lead out of it.
    pub fn jumps_out_of(&self, statement: Node) -> impl Iterator<Item = usize> {
        let tokens = statement.tokens();
        let start = tokens.start;
        tokens.filter(move |&token| match self.file.word(token) {
            "return" => true,
            "break" | "continue" => self.target_of_jump(token).is_none_or(|own| own.tokens().start < start),
            _ => false,
        })
    }

    /// The loop or `switch` that a `break` or a `continue` belongs to. None for a `return`.
    pub fn target_of_jump(&self, token: usize) -> Option<Node<'a>> {
        let word = self.file.word(token);
        let mut around = iter::successors(self.file.node_at(token).ok(), |node| node.parent());
        around.find(|&own| {
            word != "return" && own.is_loop() || word == "break" && self.first_word(own) == "switch"
        })
    }

    /// The statements of a block, or the one statement that stands in the place of a block.
    pub fn statements(&self, node: Node<'a>) -> Vec<Node<'a>> {
        if node.kind() == NodeKind::Block { node.children().collect() } else { vec![node] }
    }

    /// Whether each pass through `body` loads the element that starts at `token`. Binding a reference does not.
    pub fn always_reads(&self, body: Node<'a>, token: usize) -> bool {
        let binds = |&own: &VariableId| self[own].is_reference && self[own].initializer.contains(&token);
        let takes_reference = |(file, own): (&SourceFile, &Definition)| {
            file.words(own.parameter_list.clone()).any(|word| word == "&")
        };
        let is_used = match self.variables().find(binds) {
            Some(reference) => self.mentions(reference).any(|at| at > token && self.always_reads(body, at)),
            None => {
                !self.sources.functions_named(self.file.callee_around(token)).into_iter().any(takes_reference)
            }
        };
        is_used && self.always_reaches(body, token)
    }

    /// Whether each pass through `body` that starts also evaluates what starts at `token`.
    pub fn always_reaches(&self, body: Node<'a>, token: usize) -> bool {
        let file = self.file;
        let Some(statement) = self.statements(body).into_iter().find(|own| own.tokens().contains(&token))
        else {
            return false;
        };
        let may_skip = |at: usize| {
            let is_logical = matches!(file.word(at), "&" | "|") && file.word(at + 1) == file.word(at);
            is_logical || matches!(file.word(at), "?" | "and" | "or" | "sizeof" | "decltype")
        };
        let mut brackets = iter::successors(file.bracket_around(token), |&inner| file.bracket_around(inner));
        let is_in_macro = brackets.any(|own| !self.sources.macros_named(file.word_before(own)).is_empty());
        matches!(statement.kind(), NodeKind::Declaration | NodeKind::ExpressionStatement)
            && !(statement.tokens().start..token).any(may_skip)
            && !is_in_macro
            && self.jumps_out_of(body).all(|jump| jump > token)
    }
}
