package interlock_test

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var (
	goBlock   = regexp.MustCompile("(?s)```go\n(.*?)```")
	localLink = regexp.MustCompile(`\]\(([^)#:]+)(?:#[^)]*)?\)`)
)

// filesEndingIn returns the text of each such file in the tree, by path.
func filesEndingIn(t *testing.T, suffix string) map[string]string {
	files := map[string]string{}
	err := filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || !strings.HasSuffix(path, suffix) {
			return err
		}
		text, err := os.ReadFile(path)
		files[path] = string(text)
		return err
	})
	if err != nil || len(files) == 0 {
		t.Fatalf("found %d %s files: %v", len(files), suffix, err)
	}
	return files
}

func withoutLayout(code string) string { return strings.Join(strings.Fields(code), " ") }

// Each Go block in the docs is a whole file that compiles, or an excerpt of code that does.
func TestCodeInDocsCompiles(t *testing.T) {
	var tree strings.Builder
	for _, code := range filesEndingIn(t, ".go") {
		tree.WriteString(withoutLayout(code) + "\n")
	}
	for page, text := range filesEndingIn(t, ".md") {
		for _, block := range goBlock.FindAllStringSubmatch(text, -1) {
			code := block[1]
			if strings.Contains(tree.String(), withoutLayout(code)) {
				continue
			}
			file := filepath.Join(t.TempDir(), "block.go")
			if err := os.WriteFile(file, []byte(code), 0o600); err != nil {
				t.Fatal(err)
			}
			if out, err := exec.Command("go", "vet", file).CombinedOutput(); err != nil {
				t.Errorf("%s has a block that is neither an excerpt nor a whole file:\n%s\n%s", page, code, out)
			}
		}
	}
}

func TestLinksInDocsLeadSomewhere(t *testing.T) {
	for page, text := range filesEndingIn(t, ".md") {
		for _, link := range localLink.FindAllStringSubmatch(goBlock.ReplaceAllString(text, ""), -1) {
			if _, err := os.Stat(filepath.Join(filepath.Dir(page), link[1])); err != nil {
				t.Errorf("%s: %v", page, err)
			}
		}
	}
}
