// SPDX-License-Identifier: LGPL-2.1-or-later

// Has go-sev-guest judge the report that standard input describes. It exits 0 to accept it and 5 to refuse it.
package main

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/google/go-sev-guest/abi"
	"github.com/google/go-sev-guest/proto/sevsnp"
	"github.com/google/go-sev-guest/validate"
	"github.com/google/go-sev-guest/verify"
	"github.com/google/go-sev-guest/verify/trust"
)

type question struct {
	Report, Vcek, Chain []byte
	At                  int64
	AmdProduct          string // empty to leave the certificates' names unchecked
	Demands             validate.Options
}

func must(err error) {
	if err != nil {
		panic(err)
	}
}

// Validation reads the TCB and chip id from the VCEK, and cannot pass over the key identifier that openssl adds.
// It looks at no signature, so this copy may have anybody's.
func withOnlyAmdExtensions(vcek *x509.Certificate) []byte {
	template := &x509.Certificate{SerialNumber: vcek.SerialNumber}
	for _, extension := range vcek.Extensions {
		if strings.HasPrefix(extension.Id.String(), "1.3.6.1.4.1.3704.") {
			template.ExtraExtensions = append(template.ExtraExtensions, extension)
		}
	}
	_, key, err := ed25519.GenerateKey(rand.Reader)
	must(err)
	der, err := x509.CreateCertificate(rand.Reader, template, template, vcek.PublicKey, key)
	must(err)
	return der
}

// The library's whole verification takes only certificates that bear AMD's name, as those of a test root do not.
// These are the steps that it makes after that.
func checkUnderAnyName(q *question, root *trust.AMDRootCerts, chain *sevsnp.CertificateChain) error {
	vcek, err := x509.ParseCertificate(q.Vcek)
	must(err)
	if _, err := vcek.Verify(*root.X509Options(time.Unix(q.At, 0), abi.VcekReportSigner)); err != nil {
		return err
	}
	chain.VcekCert = withOnlyAmdExtensions(vcek)
	return verify.SnpReportSignature(q.Report, vcek)
}

func judge(q *question) error {
	chain, err := x509.ParseCertificates(q.Chain)
	must(err)
	root := trust.AMDRootCertsProduct(q.AmdProduct)
	root.ProductCerts = &trust.ProductCerts{Ask: chain[0], Ark: chain[1]}

	report, err := abi.ReportToProto(q.Report)
	if err != nil {
		return err
	}
	attestation := &sevsnp.Attestation{Report: report, CertificateChain: &sevsnp.CertificateChain{VcekCert: q.Vcek}}
	if q.AmdProduct == "" {
		err = checkUnderAnyName(q, root, attestation.CertificateChain)
	} else {
		err = verify.SnpAttestation(attestation, &verify.Options{DisableCertFetching: true, Now: time.Unix(q.At, 0),
			TrustedRoots: map[string][]*trust.AMDRootCerts{q.AmdProduct: {root}}})
	}
	if err != nil {
		return err
	}
	return validate.SnpAttestation(attestation, &q.Demands)
}

func main() {
	var q question
	decoder := json.NewDecoder(os.Stdin)
	decoder.DisallowUnknownFields()
	must(decoder.Decode(&q))
	if err := judge(&q); err != nil {
		fmt.Println(err)
		os.Exit(5)
	}
}
