//! What to call an object.
//!
//! A runtime's objects are of few types, and carry their language's names as data. So an object with a string in a
//! field called `name` goes by that, and one whose `head` leads to such an object is of the *kind* so named: a record of
//! its type, a closure of its procedure.

use rustc_hash::FxHashMap;

use super::graph::{Graph, NONE, Node};

/// A class, and the text that narrows it, or [`NONE`].
pub type Kind = (u32, Node);

/// For one class, the indices of the edges that lead to names.
#[derive(Default, Clone, Copy)]
struct Clues {
    name: Option<usize>,
    head: Option<usize>,
    /// A string's bytes.
    bytes: Option<usize>,
}

pub struct Names<'a> {
    graph: &'a Graph,
    clues: Vec<Clues>,
    /// The first array with each text, so that equal names are one kind.
    first: FxHashMap<&'a str, Node>,
    canonical: FxHashMap<Node, Node>,
}

impl<'a> Names<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let clues = graph.classes.iter().map(|class| {
            let find =
                |is_it: fn(&str) -> bool| class.fields.iter().position(|&label| is_it(&graph.labels[label as usize]));
            let is_string = matches!(&*class.name, "str" | "java.lang.String");
            Clues {
                name: find(|field| field == "name" || field == "head.name"),
                head: find(|field| field == "head").filter(|_| class.name.contains("Tailed<")),
                bytes: find(|field| field == "elements" || field == "value").filter(|_| is_string),
            }
        });
        Self { graph, clues: clues.collect(), first: FxHashMap::default(), canonical: FxHashMap::default() }
    }

    fn follow(&self, node: Node, clue: fn(&Clues) -> Option<usize>) -> Option<Node> {
        let index = clue(&self.clues[self.graph.object(node).class as usize])?;
        Some(self.graph.edges_of(node)[index]).filter(|&target| target != NONE)
    }

    /// The text of its own name, or [`NONE`].
    pub fn own(&mut self, node: Node) -> Node {
        let string = self.follow(node, |clues| clues.name);
        let Some(bytes) = string.and_then(|string| self.follow(string, |clues| clues.bytes)) else { return NONE };
        *self
            .canonical
            .entry(bytes)
            .or_insert_with(|| self.graph.text(bytes).map_or(NONE, |text| *self.first.entry(text).or_insert(bytes)))
    }

    pub fn kind(&mut self, node: Node) -> Kind {
        (self.graph.object(node).class, self.follow(node, |clues| clues.head).map_or(NONE, |head| self.own(head)))
    }

    /// A kind in full, with an object's own name if that is not [`NONE`].
    pub fn title(&self, (class, narrowing): Kind, own: Node) -> Title {
        let name = [own, narrowing].into_iter().find_map(|text| self.graph.text(text));
        Title { class: self.graph.classes[class as usize].name.clone(), name: name.map(String::from) }
    }
}

/// A kind, or one object, in terms that hold from one dump to the next.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Title {
    pub class: String,
    pub name: Option<String>,
}

impl Title {
    pub fn short_class(&self) -> String {
        crate::units::short_type(&self.class)
    }
}
