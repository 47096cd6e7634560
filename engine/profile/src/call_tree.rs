//! A tree of call paths.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

/// A node of one [`CallTree`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(u32);

impl NodeId {
    /// Nodes are numbered from 0 in the order in which they were added.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// No node has the root as a child or a sibling, so it stands for "none" in those links.
const ROOT: NodeId = NodeId(0);

#[derive(Clone, Debug)]
struct Node<T> {
    label: u32,
    parent: NodeId,
    first_child: NodeId,
    last_child: NodeId,
    next_sibling: NodeId,
    /// The child that was last asked for, which in a loop is the next one too.
    recent_child: NodeId,
    value: T,
}

/// Holds a `T` for each call path. Labels are numbers whose meaning is up to the user.
/// No operation recurses, so a tree may be of any depth.
#[derive(Clone, Debug)]
pub struct CallTree<T> {
    nodes: Vec<Node<T>>,
    children: FxHashMap<(NodeId, u32), NodeId>,
}

impl<T: Default> Default for CallTree<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Default> CallTree<T> {
    /// A tree with only a root.
    pub fn new() -> Self {
        let mut tree = Self { nodes: Vec::new(), children: FxHashMap::default() };
        tree.push(ROOT, 0);
        tree
    }

    fn push(&mut self, parent: NodeId, label: u32) -> NodeId {
        let id = NodeId(self.nodes.len() as u32);
        self.nodes.push(Node {
            label,
            parent,
            first_child: ROOT,
            last_child: ROOT,
            next_sibling: ROOT,
            recent_child: ROOT,
            value: T::default(),
        });
        id
    }

    /// The child of `parent` with this label, which is added if there is none.
    #[inline(always)]
    pub fn child(&mut self, parent: NodeId, label: u32) -> NodeId {
        let recent = self.nodes[parent.index()].recent_child;
        if recent != ROOT && self.nodes[recent.index()].label == label {
            return recent;
        }
        let child = self.find(parent, label).unwrap_or_else(|| self.add_child(parent, label));
        self.nodes[parent.index()].recent_child = child;
        child
    }

    /// Adds a child, even if `parent` has one with this label. The label then leads to the new one.
    #[cold]
    #[inline(never)]
    pub fn add_child(&mut self, parent: NodeId, label: u32) -> NodeId {
        let child = self.push(parent, label);
        self.children.insert((parent, label), child);
        match std::mem::replace(&mut self.nodes[parent.index()].last_child, child) {
            ROOT => self.nodes[parent.index()].first_child = child,
            elder => self.nodes[elder.index()].next_sibling = child,
        }
        child
    }
}

impl<T> CallTree<T> {
    /// The node above all others. It has no label of its own.
    pub fn root(&self) -> NodeId {
        ROOT
    }

    /// The number of nodes, not counting the root.
    pub fn paths(&self) -> usize {
        self.nodes.len() - 1
    }

    /// The child of `parent` with this label.
    #[inline]
    pub fn find(&self, parent: NodeId, label: u32) -> Option<NodeId> {
        self.children.get(&(parent, label)).copied()
    }

    /// The label of a node.
    #[inline]
    pub fn label(&self, node: NodeId) -> u32 {
        self.nodes[node.index()].label
    }

    /// The node above, or the root for the root.
    pub fn parent(&self, node: NodeId) -> NodeId {
        self.nodes[node.index()].parent
    }

    /// `top` and all below it, each with its depth under `top`: parents first, and siblings in
    /// the order in which they were added.
    pub fn walk(&self, top: NodeId) -> impl Iterator<Item = (NodeId, usize)> {
        std::iter::successors(Some((top, 0)), move |&(mut id, mut depth)| {
            if self.nodes[id.index()].first_child != ROOT {
                return Some((self.nodes[id.index()].first_child, depth + 1));
            }
            while id != top {
                let node = &self.nodes[id.index()];
                if node.next_sibling != ROOT {
                    return Some((node.next_sibling, depth));
                }
                (id, depth) = (node.parent, depth - 1);
            }
            None
        })
    }
}

impl<T> Index<NodeId> for CallTree<T> {
    type Output = T;

    #[inline]
    fn index(&self, node: NodeId) -> &T {
        &self.nodes[node.index()].value
    }
}

impl<T> IndexMut<NodeId> for CallTree<T> {
    #[inline]
    fn index_mut(&mut self, node: NodeId) -> &mut T {
        &mut self.nodes[node.index()].value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merges_equal_paths_and_walks_in_order_of_first_call() {
        let mut tree = CallTree::<u32>::new();
        for path in [&[7, 0][..], &[3], &[7, 5], &[7, 0], &[3, 7]] {
            let node = path.iter().fold(tree.root(), |node, &label| tree.child(node, label));
            tree[node] += 1;
        }
        let rows = |top| -> Vec<_> {
            tree.walk(top)
                .skip(1)
                .map(|(node, depth)| (tree.label(node), depth, tree[node]))
                .collect()
        };
        assert_eq!(rows(tree.root()), [(7, 1, 0), (0, 2, 2), (5, 2, 1), (3, 1, 1), (7, 2, 1)]);
        assert_eq!(rows(tree.find(tree.root(), 7).unwrap()), [(0, 1, 2), (5, 1, 1)]);
    }

    #[test]
    fn walks_a_very_deep_tree() {
        let mut tree = CallTree::<()>::new();
        (0..1_000_000).fold(tree.root(), |node, _| tree.child(node, 1));
        assert_eq!(tree.walk(tree.root()).last().map(|(_, depth)| depth), Some(1_000_000));
    }
}
