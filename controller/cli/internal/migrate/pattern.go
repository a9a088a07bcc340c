package migrate

import (
	"regexp/syntax"
	"slices"
)

// maxTexts is the most texts that one pattern is spelled out as.
const maxTexts = 64

// textsMatching returns the texts that a valid regular expression spells out, or none if they are too many.
// complete is true if the expression matches no other text, which needs an anchor at each end.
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

// A spelling is one way to match a part of a pattern, with the anchors that it passes.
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
