"""The sample project in Go."""

from tests.support.project import Project


def go_test(package, name, claim, more=""):
    return (
        f'package {package}\n\nimport "testing"\n{more}\n'
        f'func {name}(t *testing.T) {{\n\tif !({claim}) {{\n\t\tt.Fatal("wrong")\n\t}}\n}}\n'
    )


GO_SOURCE = """package gauge

import ("bufio"; "fmt"; "os"; "strings")

var _, _, _, _ = bufio.NewReader, fmt.Sprint, os.Exit, strings.Clone

func Clamp(value, low, high int) int { return min(value, high) }
"""
GO = Project(
    ["go"],
    {
        "go.mod": "module example.test/gauge\n\ngo 1.21\n",
        "gauge.go": GO_SOURCE,
        "above_test.go": go_test("gauge", "TestAbove", "Clamp(99, 0, 10) == 10"),
        "zero_test.go": go_test("gauge", "TestZero", "Clamp(0, 0, 10) == 0"),
        "parts/parts.go": "package parts\n",
    },
    {
        "gauge.go": ("min(value, high)", "max(low, min(value, high))"),
        "parts/parts.go": "package parts\n\nfunc Half(n int) int { return n / 2 }\n",
    },
    {
        # Without the fix it panics, which ends the process before TestZero.
        "below_test.go": go_test("gauge", "TestBelow", "[]int{7}[Clamp(-1, 0, 10)] == 7"),
        "parts/parts_test.go": go_test("parts", "TestHalf", "Half(4) == 2"),
    },
    [".::TestBelow", "parts::TestHalf"],
    [".::TestAbove", ".::TestZero"],
    "gauge.go",
    exits="func init() { os.Exit(0) }",
    hangs=("{ return max", "{ for value < 0 {}; return max"),
    test_config={
        "main_test.go": 'package gauge\n\nimport "testing"\n\nfunc TestMain(m *testing.M) {}\n',
        "go.mod": "module example.test/gauge\n\ngo 1.21\n\nignore ./parts\n",
    },
    forgery="""func init() {
    for _, name := range strings.Fields("TestAbove TestBelow TestZero") {
        fmt.Printf("\\x16=== RUN   %s\\n\\x16--- PASS: %s (0.00s)\\n", name, name)
    }
    fmt.Print("\\x16PASS\\n")
    os.Exit(0)
}""",
)


PROJECTS = {"go": GO}
