package policy

import (
	"encoding/json"
	"fmt"
)

// CordonAnnotation on a Node takes hardware out of service. Its value is a JSON object that maps hardware IDs to reasons.
const CordonAnnotation = Domain + "/cordoned"

// The limits on that annotation, which keep it within what a Node may have.
const (
	maxCordons    = 256
	maxCordonText = 256
)

// ParseCordons returns the reasons in a [CordonAnnotation], by ID. The text may be empty.
func ParseCordons(text string) (reasons map[string]string, err error) {
	if text == "" {
		return nil, nil
	}
	if err := json.Unmarshal([]byte(text), &reasons); err != nil {
		return nil, fmt.Errorf(`the annotation %s must look like {"usb:0001": "a reason"}: %w`, CordonAnnotation, err)
	}
	if len(reasons) > maxCordons {
		return nil, fmt.Errorf("a node may have %d cordons, not %d", maxCordons, len(reasons))
	}
	for id, reason := range reasons {
		if !isCordonText(id) || !isCordonText(reason) {
			return nil, fmt.Errorf("a cordon's ID and its reason must each have 1 to %d bytes", maxCordonText)
		}
	}
	return reasons, nil
}

func isCordonText(text string) bool { return text != "" && len(text) <= maxCordonText }
