package testenv

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
)

// This file reads and deletes keys in a test server's etcd directly, which is how a server is emptied between two tests. It uses etcd's
// JSON gateway, so it needs no client library.

// keyRange is a request to etcd's JSON gateway, for one key or for those from Key up to End.
type keyRange struct {
	Key      []byte `json:"key"`
	End      []byte `json:"range_end,omitempty"`
	KeysOnly bool   `json:"keys_only,omitempty"`
}

// storedKeys returns the key of each object in etcd, with the revision of its last change.
func (s *Server) storedKeys() (map[string]string, error) {
	// "0" is the character after "/", so this range is every key that starts with /registry/.
	body, err := s.askEtcd("range", keyRange{Key: []byte("/registry/"), End: []byte("/registry0"), KeysOnly: true})
	if err != nil {
		return nil, err
	}
	var reply struct {
		Pairs []struct {
			Key      []byte `json:"key"`
			Revision string `json:"mod_revision"`
		} `json:"kvs"`
	}
	if err := json.Unmarshal(body, &reply); err != nil {
		return nil, err
	}
	keys := map[string]string{}
	for _, pair := range reply.Pairs {
		keys[string(pair.Key)] = pair.Revision
	}
	return keys, nil
}

func (s *Server) deleteKey(key string) error {
	_, err := s.askEtcd("deleterange", keyRange{Key: []byte(key)})
	return err
}

func (s *Server) askEtcd(method string, keys keyRange) ([]byte, error) {
	request, err := json.Marshal(keys)
	if err != nil {
		return nil, err
	}
	client := http.Client{Timeout: startTimeout}
	response, err := client.Post(s.etcdURL+"/v3/kv/"+method, "application/json", bytes.NewReader(request))
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("etcd answered %s: %s", response.Status, body)
	}
	return body, err
}
