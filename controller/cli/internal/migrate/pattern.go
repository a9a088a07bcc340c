package migrate

import (
	"regexp/syntax"
	"slices"
)

// smarter-device-manager selects device files by regular expression, and makes a resource of each. To name those resources without
// a host to look at, this file lists the strings that an expression matches: ^tty(S0|USB[01])$ gives ttyS0, ttyUSB0 and ttyUSB1.

// maxTexts is the most strings that are listed for one pattern.
const maxTexts = 64

// textsMatching lists the strings that a valid regular expression describes. It returns none if there are too many, as for tty.*.
// complete is true if the expression matches nothing else, which needs both ^ and $.
func textsMatching(pattern string) (texts []string, complete bool) {
	parsed, _ := syntax.Parse(pattern, syntax.Perl)
	spellings := spell(parsed.Simplify())
	complete = len(spellings) > 0
	for _, s := range spellings {
		complete = complete && s.begins && s.ends
		if s.text != "" && !slices.Contains(texts, s.text) {
			texts = append(texts, s.text)
		}
	}
	return texts, complete
}

// A spelling is one string that a part of a pattern matches. begins is true if the match includes a ^, and ends if it includes a $.
type spelling struct {
	text         string
	begins, ends bool
}

// spell returns every way to match a part, or nil if the part cannot be spelled out in at most maxTexts ways.
func spell(part *syntax.Regexp) []spelling {
	switch part.Op {
	case syntax.OpEmptyMatch:
		return []spelling{{}}
	case syntax.OpBeginText:
		return []spelling{{begins: true}}
	case syntax.OpEndText:
		return []spelling{{ends: true}}
	case syntax.OpLiteral:
		if part.Flags&syntax.FoldCase != 0 {
			return nil
		}
		return []spelling{{text: string(part.Rune)}}
	case syntax.OpCharClass:
		return spellClass(part.Rune)
	case syntax.OpCapture:
		return spell(part.Sub[0])
	case syntax.OpQuest:
		return spellChoice([]*syntax.Regexp{{Op: syntax.OpEmptyMatch}, part.Sub[0]})
	case syntax.OpAlternate:
		return spellChoice(part.Sub)
	case syntax.OpConcat:
		return spellSequence(part.Sub)
	default:
		return nil
	}
}

// spellClass spells a class such as [a-c]. ranges lists the first and the last character of each of its ranges.
func spellClass(ranges []rune) (all []spelling) {
	for bounds := range slices.Chunk(ranges, 2) {
		for char := bounds[0]; char <= bounds[1]; char++ {
			if len(all) == maxTexts {
				return nil
			}
			all = append(all, spelling{text: string(char)})
		}
	}
	return all
}

// spellChoice spells alternatives, such as a|b.
func spellChoice(choices []*syntax.Regexp) (all []spelling) {
	for _, choice := range choices {
		spellings := spell(choice)
		if spellings == nil || len(all)+len(spellings) > maxTexts {
			return nil
		}
		all = append(all, spellings...)
	}
	return all
}

// spellSequence spells parts that follow one another, by joining every spelling of each part to every spelling of those before it.
func spellSequence(parts []*syntax.Regexp) []spelling {
	heads := []spelling{{}}
	for _, part := range parts {
		tails := spell(part)
		if tails == nil || len(heads)*len(tails) > maxTexts {
			return nil
		}
		var joined []spelling
		for _, head := range heads {
			for _, tail := range tails {
				joined = append(joined, spelling{text: head.text + tail.text, begins: head.begins || tail.begins, ends: head.ends || tail.ends})
			}
		}
		heads = joined
	}
	return heads
}
