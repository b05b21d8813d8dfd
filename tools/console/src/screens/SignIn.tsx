import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { call, Refused, token } from "../api/client";
import { useTask } from "../api/hooks";
import { Labelled, Text } from "../parts/inputs";
import { Problem, Screen } from "../parts/layout";

export function SignIn(): VNode {
  const [[typed, setTyped], task] = [useState(""), useTask()];
  async function signIn(): Promise<void> {
    // A whole link may be pasted.
    const given = new URLSearchParams(typed.split("#")[1]).get("token") ?? typed.trim();
    await call("GET", "/status", { as: given }).catch((error) => {
      throw error instanceof Refused && error.status === 401
        ? new Error("This token is wrong, revoked or expired")
        : error;
    });
    token.set(given);
  }
  return (
    <main class="alone">
      <form class="card stack" onSubmit={(event) => (event.preventDefault(), task.run(signIn))}>
        <Screen title="Sign in to adshard">
          <Labelled
            label="Token"
            hint="An admin gives you one under Access. On the server, `adshard console` prints a link that signs you in."
          >
            {(id) => <Text id={id} type="password" required value={typed} onChange={setTyped} />}
          </Labelled>
          <Problem isWaiting text={task.error} />
          <button class="main">Sign in</button>
        </Screen>
      </form>
    </main>
  );
}
