package k3s

import (
	"encoding/json"
	"strings"
)

const helmGroup = "/apis/helm.cattle.io/v1"

type helmChart struct {
	Metadata metadata
	Spec     struct {
		Chart, Repo, Version, ChartContent, RepoCA, TargetNamespace       string
		Driver, FailurePolicy, HelmVersion, JobImage, ServerSide, Timeout string
		Bootstrap, CreateNamespace, ForceConflicts, TakeOwnership         bool
		AuthPassCredentials, InsecureSkipTLSVerify, PlainHTTP             bool
		BackOffLimit                                                      *int

		Set           map[string]json.RawMessage
		Values        json.RawMessage
		ValuesContent string
		ValuesSecrets []struct {
			Name          string
			Keys          []string
			IgnoreUpdates bool
		}

		AuthSecret, DockerRegistrySecret, RepoCAConfigMap, PodSecurityContext, SecurityContext object
	}
	Status helmStatus
}

type helmStatus struct {
	JobName    string      `json:"jobName,omitempty"`
	Conditions []condition `json:"conditions,omitempty"`
}

func (c helmChart) path() string {
	return helmGroup + "/namespaces/" + c.Metadata.Namespace + "/helmcharts/" + c.Metadata.Name
}

func (c helmChart) deleting() bool { return c.Metadata.DeletionTimestamp != nil }

func helmChartCRD() object {
	of := func(kind string) object { return object{"type": kind} }
	listOf := func(item object) object { return object{"type": "array", "items": item} }
	oneOf := func(values ...string) object { return object{"type": "string", "enum": values} }
	// record takes the names of its text fields, separated by spaces, and then the other fields.
	record := func(texts string, fields object) object {
		for name := range strings.FieldsSeq(texts) {
			fields[name] = of("string")
		}
		return object{"type": "object", "properties": fields}
	}
	reference := record("name", object{})
	anything := object{"x-kubernetes-preserve-unknown-fields": true}

	policy, driver := oneOf("abort", "reinstall", "retry"), oneOf("secret", "configmap")
	policy["default"], driver["default"] = "reinstall", "secret"
	spec := object{
		"authSecret": reference, "dockerRegistrySecret": reference, "repoCAConfigMap": reference,
		"podSecurityContext": anything, "securityContext": anything, "values": anything,
		"failurePolicy": policy, "driver": driver, "serverSide": oneOf("true", "false", "auto"),
		"backOffLimit":  object{"type": "integer", "format": "int32"},
		"set":           object{"type": "object", "additionalProperties": object{"x-kubernetes-int-or-string": true}},
		"valuesSecrets": listOf(record("name", object{"keys": listOf(of("string")), "ignoreUpdates": of("boolean")})),
	}
	for name := range strings.FieldsSeq(
		"authPassCredentials bootstrap createNamespace forceConflicts insecureSkipTLSVerify plainHTTP takeOwnership") {
		spec[name] = of("boolean")
	}
	schema := record("apiVersion kind", object{
		"metadata": of("object"),
		"spec": record(
			"chart chartContent helmVersion jobImage repo repoCA targetNamespace timeout valuesContent version", spec),
		"status": record("jobName", object{"conditions": listOf(record("type status reason message", object{}))}),
	})
	return object{
		"metadata": object{"name": "helmcharts.helm.cattle.io"},
		"spec": object{
			"group": "helm.cattle.io", "scope": "Namespaced",
			"names": object{"kind": "HelmChart", "plural": "helmcharts", "shortNames": []string{"hc"}},
			"versions": []object{{
				"name": "v1", "served": true, "storage": true,
				"subresources": object{"status": object{}}, "schema": object{"openAPIV3Schema": schema},
			}},
		},
	}
}
