package rule

import (
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"text/template"
	"text/template/parse"

	"github.com/Masterminds/semver/v3"
)

// An instrumenter rewrites a parsed template so that a [meter] can count all its work and stop it at a limit. text/template has no limit
// of its own and cannot be interrupted, so {{range 1000000000000}}{{end}} would hang the controller. The meter gets control only when the
// template writes output or calls a function, so the instrumenter inserts both:
//
//   - Ticks, which are writes of no text. The meter charges a fixed amount, stepWork, for every write. There is one tick at the start of
//     each block and after each text or action in it, and there are several before a long pipeline.
//   - Calls of hooks, which are functions that charge for work that depends on a value.
//
// With # for a tick, {{range .list}}{{.Name}}{{end}} becomes:
//
//	#{{range .list | _range}}#{{.Name | _weigh}}#{{end}}#
//
// Work is counted in about the cost of handling one byte. So a value costs its length, plus the fixed amount valueWork.
type instrumenter struct {
	// lookUpWork is the work of finding a variable, for which text/template searches all the declared variables.
	lookUpWork int
}

// These are the names of the hooks. They are defined after parsing, so a template's text cannot call them.
const (
	// weighHook returns its argument, and charges for its size.
	weighHook = "_weigh"
	// rangeHook returns its argument, and charges for sorting its keys if it is a map.
	rangeHook = "_range"
	// methodHook checks and returns an argument of a method call. Only semver versions have methods.
	methodHook = "_method"
	// callHook and returnHook go around each call of another template, to charge for its stack and limit the nesting of ranges.
	callHook, returnHook = "_call", "_return"
)

// comparing lists the built-in functions that may read the whole of an operand, if only to print it in an error. The meter cannot wrap
// them, so their operands go through weighHook. The other built-ins are replaced in [library], or take constant time.
var comparing = []string{"eq", "ne", "lt", "le", "gt", "ge", "index"}

// nesting counts the if, with and range blocks around a node of the parse tree, and how many of them are ranges.
type nesting struct{ blocks, ranges int }

// list instruments the body of a template or of a block, in place. It is the entry point, for the root of a template.
func (in instrumenter) list(list *parse.ListNode, around nesting) error {
	if list == nil {
		return nil
	}
	if around.ranges > maxDepth {
		return errTooDeep
	}
	tick := &parse.TextNode{NodeType: parse.NodeText, Pos: list.Pos}
	nodes := []parse.Node{tick}
	for _, node := range list.Nodes {
		steps, pipe, err := in.step(node, around, tick)
		if err != nil {
			return err
		}
		if pipe != nil {
			work := in.insertHooks(pipe)
			nodes = append(nodes, ticks(tick, work)...)
		}
		nodes = append(nodes, steps...)
		nodes = append(nodes, tick)
	}
	list.Nodes = nodes
	return nil
}

// step instruments one node of a list. It returns the nodes that take its place, and its pipeline if it has one.
func (in instrumenter) step(node parse.Node, around nesting, tick parse.Node) (steps []parse.Node, pipe *parse.PipeNode, err error) {
	steps = []parse.Node{node}
	inside := nesting{around.blocks + 1, around.ranges}
	switch n := node.(type) {
	case *parse.IfNode:
		return steps, n.Pipe, in.branch(&n.BranchNode, inside, tick)
	case *parse.WithNode:
		return steps, n.Pipe, in.branch(&n.BranchNode, inside, tick)
	case *parse.RangeNode:
		n.Pipe.Cmds = append(n.Pipe.Cmds, command(rangeHook, n.Pos))
		inside.ranges++
		return steps, n.Pipe, in.branch(&n.BranchNode, inside, tick)
	case *parse.TemplateNode:
		before, after := action(callHook, n.Pos, around.blocks, around.ranges), action(returnHook, n.Pos, around.ranges)
		return []parse.Node{before, n, after}, n.Pipe, nil
	case *parse.ActionNode:
		if len(n.Pipe.Decl) == 0 { // An action that sets no variable prints its value.
			n.Pipe.Cmds = append(n.Pipe.Cmds, command(weighHook, n.Pos))
		}
		return steps, n.Pipe, nil
	}
	return steps, nil, nil
}

// branch instruments the body and the else part of an if, with or range.
func (in instrumenter) branch(n *parse.BranchNode, inside nesting, tick parse.Node) error {
	if err := in.list(n.List, inside); err != nil {
		return err
	}
	if n.Pipe.IsAssign { // {{range $x = .list}} looks $x up again in each round, so charge for that in the body.
		n.List.Nodes = append(ticks(tick, len(n.Pipe.Decl)*in.lookUpWork), n.List.Nodes...)
	}
	return in.list(n.ElseList, inside)
}

// ticks returns enough ticks for the meter to charge the given work.
func ticks(tick parse.Node, work int) []parse.Node {
	return slices.Repeat([]parse.Node{tick}, work/stepWork)
}

// insertHooks rewrites a pipeline, or a part of one, so that the operands of comparisons and methods pass through their hooks. It returns
// the work of evaluating node once, as far as that does not depend on values.
func (in instrumenter) insertHooks(node parse.Node) (work int) {
	switch n := node.(type) {
	case *parse.PipeNode:
		var commands []*parse.CommandNode
		for i, c := range n.Cmds {
			work += in.insertHooks(c)
			// A command after the first gets one more operand through the pipe, so put the hook before it in the pipeline.
			if hook, _ := hookFor(c); i > 0 && hook != "" {
				commands = append(commands, command(hook, c.Pos))
			}
			commands = append(commands, c)
		}
		n.Cmds = commands
		work += len(n.Decl) * in.lookUpWork
	case *parse.CommandNode:
		hook, first := hookFor(n)
		for i, arg := range n.Args {
			work += in.insertHooks(arg)
			needsHook := hook != "" && i >= first && !isShortConstant(arg)
			if needsHook {
				n.Args[i] = pipeline(command(hook, n.Pos, arg))
			}
		}
	case *parse.ChainNode: // (pipeline).a.b
		work = in.insertHooks(n.Node)
		for _, field := range n.Field {
			work += valueWork + len(field)
		}
	case *parse.VariableNode: // $x.a.b, where Ident has the three parts
		work = in.lookUpWork + valueWork*len(n.Ident) + len(n.String())
	case *parse.FieldNode: // .a.b
		work = valueWork*len(n.Ident) + len(n.String())
	default:
		work = valueWork + len(node.String())
	}
	return work + 1
}

// hookFor returns the hook that a command's operands need, if any, and the index of the first operand that needs it.
func hookFor(c *parse.CommandNode) (hook string, first int) {
	switch callee := c.Args[0].(type) {
	case *parse.FieldNode, *parse.VariableNode, *parse.ChainNode: // With operands, these call a method, as in $version.Compare $other.
		return methodHook, 1
	case *parse.IdentifierNode:
		if callee.Ident == "index" {
			return weighHook, 2 // In "index collection key...", only the keys are read in full.
		}
		if slices.Contains(comparing, callee.Ident) {
			return weighHook, 1
		}
	}
	return "", 0
}

// isShortConstant reports whether an operand is a literal that is too small to need a hook.
func isShortConstant(node parse.Node) bool {
	switch n := node.(type) {
	case *parse.StringNode:
		return len(n.Text) <= valueWork
	case *parse.NumberNode, *parse.BoolNode, *parse.NilNode:
		return true
	}
	return false
}

// hooks returns the functions behind the names of the hooks.
func (m *meter) hooks() template.FuncMap {
	return template.FuncMap{
		weighHook: func(v any) (any, error) { return v, m.charge(stepWork + weigh(reflect.ValueOf(v))) },
		rangeHook: func(v any) (any, error) {
			if dict := reflect.ValueOf(v); dict.Kind() == reflect.Map {
				return v, m.charge(stepWork*float64(dict.Len()) + weigh(dict.MapKeys()...))
			}
			return v, nil
		},
		// Limit the argument's length. SetPrerelease, for example, could make a long version, and methods with no argument have no hook.
		methodHook: func(v any) (any, error) {
			if text, _ := v.(string); len(text) > semver.MaxVersionLen {
				return nil, fmt.Errorf("the template gives a version more than %d bytes", semver.MaxVersionLen)
			}
			return v, m.charge(valueWork * weigh(reflect.ValueOf(v)))
		},
		// blocks and ranges are the nesting around the call. m.ranges adds up the ranges around all the calls that are in progress.
		callHook: func(blocks, ranges int) (string, error) {
			m.ranges += ranges
			if m.ranges > maxDepth {
				return "", errTooDeep
			}
			return "", m.charge(callWork + blockWork*float64(blocks))
		},
		returnHook: func(ranges int) string {
			m.ranges -= ranges
			return ""
		},
	}
}

// command builds the call "function args...".
func command(function string, pos parse.Pos, args ...parse.Node) *parse.CommandNode {
	return &parse.CommandNode{
		NodeType: parse.NodeCommand, Pos: pos,
		Args: append([]parse.Node{parse.NewIdentifier(function).SetPos(pos)}, args...),
	}
}

func pipeline(c *parse.CommandNode) *parse.PipeNode {
	return &parse.PipeNode{NodeType: parse.NodePipe, Pos: c.Pos, Cmds: []*parse.CommandNode{c}}
}

// action builds "{{function numbers...}}".
func action(function string, pos parse.Pos, numbers ...int) *parse.ActionNode {
	c := command(function, pos)
	for _, n := range numbers {
		c.Args = append(c.Args, &parse.NumberNode{NodeType: parse.NodeNumber, Pos: pos, IsInt: true, Int64: int64(n), Text: strconv.Itoa(n)})
	}
	return &parse.ActionNode{NodeType: parse.NodeAction, Pos: pos, Pipe: pipeline(c)}
}
